import sys

from benchmarks import commands, figure, models, search

GROUPS = {"figure": figure.rows, "search": search.rows, "models": models.rows, "commands": commands.rows}

if __name__ == "__main__":
    print("| work | lipcli | baseline | its cost | ratio |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or GROUPS:
        for row in GROUPS[name]():
            print(row, flush=True)
