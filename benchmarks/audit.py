"""How often `audit` flags a planted bias, and how often one that is not there.

The judge is a function, so that hundreds of audits take minutes. All else is `judgeline.audit`.
"""

import argparse
import logging
from statistics import fmean

from audit_scenes import BIASES, judge, pairs, singles, size_for_ten_points
from harness import header, row

import judgeline


def audits(make, bias, size, arguments, runs):
    """The rows of each run by probe, and the cases that it judged."""
    for seed in range(runs):
        progress = []
        rows = judgeline.audit(
            make(arguments.cases, seed),
            model=judge(bias, size, arguments.noise, seed),
            scale="1-10" if make is singles else None,
            progress=progress.append,
        )
        yield {one["probe"]: one for one in rows}, progress[-1].done


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="for each bias; none has four times")
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--noise", type=float, default=1.0, help="its standard deviation")
    parser.add_argument("--only", choices=("scores", "pairs"))
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    header("Cases", "Planted", "Its effect", "Flagged", "Another flagged", "Its cases", "Judged")
    kinds = {"scores": (singles, 0.5), "pairs": (pairs, size_for_ten_points(arguments.noise))}
    for kind, (make, size) in kinds.items():
        for bias in (None, *BIASES) if arguments.only in (None, kind) else ():
            if bias == "position" and make is singles:
                continue
            runs = list(audits(make, bias, size, arguments, arguments.runs * (1 if bias else 4)))
            others = fmean(
                any(one["flagged"] for name, one in rows.items() if name != bias)
                for rows, _ in runs
            )
            own = [rows[bias] for rows, _ in runs if bias]
            effect, flagged, cases = (
                format(fmean(one[key] for one in own), form) if own else ""
                for key, form in (("effect", ".3f"), ("flagged", ".0%"), ("n", ".0f"))
            )
            judged = f"{fmean(done for _, done in runs):,.0f}"
            row(kind, bias or "none", effect, flagged, f"{others:.1%}", cases, judged)


if __name__ == "__main__":
    main()
