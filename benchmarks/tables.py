"""Prints a table row by row, aligned for a terminal or as Markdown."""

import statistics


def duration(seconds):
    scale, unit = (1e6, "us") if seconds < 999.5e-6 else (1e3, "ms") if seconds < 0.9995 else (1, "s")
    return f"{seconds * scale:#.3g}".rstrip(".") + f" {unit}"


def ratio(value):
    return f"{value:.2f}x"


def megabytes(count):
    return f"{count / 1e6:.1f} MB"


class Table:
    def __init__(self, title, names, columns, is_markdown):
        """A column is its heading, with spaces after it for any more width that its cells need."""
        self._is_markdown, self._notes = is_markdown, []
        self._widths = [max(map(len, ["Workload", *names])), *(max(len(column), 8) for column in columns)]
        print(f"\n### {title}\n" if is_markdown else f"\n{title}")
        self.row("Workload", *map(str.strip, columns))
        if is_markdown:
            print("|---|" + "--:|" * len(columns))

    def row(self, name, *cells):
        cells = [*cells, *[""] * (len(self._widths) - 1 - len(cells))]
        if self._is_markdown:
            print(f"| {' | '.join([name, *cells])} |", flush=True)
        else:
            print(name.ljust(self._widths[0]), *map(str.rjust, cells, self._widths[1:]), sep="  ", flush=True)

    def note(self, text):
        self._notes.append(text)

    def failure(self, subject, reason):
        """Notes a failure, and gives the word for its cell."""
        self.note(f"{subject}: {reason}")
        return str(reason).partition(":")[0]

    def summarise(self, ratios):
        """`ratios` are by workload, and higher is better."""
        if len(ratios) > 1:
            mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.get)
            self._notes.insert(
                0, f"Geometric mean of {len(ratios)}: {ratio(mean)}. Worst: {worst}, {ratio(ratios[worst])}."
            )

    def finish(self):
        print("".join(f"\n- {note}" for note in self._notes), flush=True)
