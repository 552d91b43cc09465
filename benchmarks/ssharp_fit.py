"""One `map` start of an S# spec on all 120 games. Usage: ssharp_fit.py [SPEC]"""

import json
import sys

from measuring import ROOT, process, real_data, table

if __name__ == "__main__":
    spec = sys.argv[1] if len(sys.argv) > 1 else ROOT / "specs" / "ssharp.dec"
    command = "fit", spec, real_data("ssharp.csv"), "--method", "map", "--starts", 1, "--json"
    run = process("-m", "decisionlang", *command, DECISIONLANG_CACHE="")
    result = json.loads(run.output)
    table(
        ["seconds", "peak MB", "log-likelihood"],
        [[f"{run.seconds:.0f}", f"{run.megabytes:,.0f}", f"{result['log_likelihood']:.3f}"]],
    )
