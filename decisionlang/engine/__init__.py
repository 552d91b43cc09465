"""One row's story as a log density, filter, smoother, simulator, tracker and agent."""
