"""A file or table to checked arrays that remember their lines."""
