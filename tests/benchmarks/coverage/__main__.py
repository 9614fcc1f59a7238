"""The bias of estimates and the coverage of 95% intervals, on simulated data.

    python -m tests.benchmarks.coverage

Each data set has its own seed and is recorded as it ends, so a stopped run resumes. Empty the folder to start again.
"""

import argparse
import json
import re
import time
import warnings
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

import jsdm
from tests.benchmarks.coverage.settings import SETTINGS


def run_one(setting, number):
    """One data set's mean errors and misses. An error counts as positive when it points away from zero."""
    draw, measure = SETTINGS[setting]
    case, rows = draw(np.random.default_rng([zlib.crc32(setting.encode()), number])), []
    start = time.process_time()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            for quantity, method, fit, table, truth in measure(case):
                error = (table.estimate - truth) * np.where(truth < 0, -1, 1)
                row = {"quantity": quantity, "method": method, "bias": error.mean(), "failed": not fit.converged}
                if "lower" in table:
                    row["coverage"] = ((table.lower <= truth) & (truth <= table.upper)).mean()
                    row["failed"] |= bool(table.isna().any(axis=None))
                rows.append(row)
        except jsdm.JsdmError as error:
            warnings.warn(str(error), stacklevel=1)
    messages = sorted({str(warning.message) for warning in caught})
    return {"number": number, "seconds": time.process_time() - start, "warnings": messages, "rows": rows}


def records(setting, count, folder, run):
    path = folder / (re.sub(r"[^\w.]+", "_", setting) + ".jsonl")
    # Whatever follows the last newline was cut off in the writing.
    done = [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []
    if run and len(done) < count:
        path.write_text("".join(json.dumps(record) + "\n" for record in done))
        with path.open("a") as file:
            for number in range(len(done), count):
                done.append(run_one(setting, number))
                print(json.dumps(done[-1]), file=file, flush=True)
    return done[:count]


def report(setting, done):
    """Markdown rows. A data set that was refused counts as a failure and as a miss."""
    rows = pd.DataFrame([row for record in done for row in record["rows"]])
    for (quantity, method), group in rows.groupby(["quantity", "method"], sort=False):
        lost = len(done) - len(group)
        covered = pd.Series(np.append(group.coverage, np.zeros(lost))) * 100
        coverage = f"{covered.mean():.1f} ± {covered.sem():.1f}" if group.coverage.notna().any() else ""
        bias = f"{group.bias.mean():+.3f} ± {group.bias.sem():.3f}"
        print(
            f"| {setting} | {quantity} | {method} | {len(done)} | {group.failed.sum() + lost} | {bias} | {coverage} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=400, help="data sets for each setting")
    parser.add_argument("--only", default="", help="a regular expression for the settings wanted")
    parser.add_argument("--folder", type=Path, default=Path("build/coverage"), help="where the records are kept")
    parser.add_argument("--report", action="store_true", help="fit nothing, and print what has been recorded")
    args, seconds = parser.parse_args(), 0.0
    args.folder.mkdir(parents=True, exist_ok=True)
    print("| Setting | Quantity | Method | Data sets | Failures | Bias | Coverage, % |\n" + "|---" * 7 + "|")
    for setting in (name for name in SETTINGS if re.search(args.only, name)):
        if done := records(setting, args.count, args.folder, not args.report):
            report(setting, done)
            seconds += sum(record["seconds"] for record in done)
    print(f"\n{seconds / 60:.1f} CPU-minutes")


if __name__ == "__main__":
    main()
