"""Time jsdm through the interfaces that users call, on data from a fresh seed.

    python -m tests.benchmarks.speed [features] [peers] [scaling] [large] [prediction] [startup] [--seed N]

Each section prints a Markdown table. Run nothing else meanwhile.
"""

import argparse
import secrets

from tests.benchmarks import prediction
from tests.benchmarks.speed import features, peers, scale, startup

SECTIONS = {
    "features": features.report,
    "peers": peers.report,
    "scaling": scale.report_scaling,
    "large": scale.report_large,
    "prediction": lambda seed: prediction.main(),
    "startup": startup.report,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    arguments = parser.parse_args()
    print(f"Seed {arguments.seed}")
    for name in arguments.sections or SECTIONS:
        print(f"\n## {name}\n")
        SECTIONS[name](arguments.seed)
