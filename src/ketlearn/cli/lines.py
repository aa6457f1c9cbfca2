"""The lines that a tracker prints as it goes."""

import json
import math

from ketlearn.cli.patterns import label_facts
from ketlearn.core.wording import printable
from ketlearn.state.tracking import Report


class ReportLines:
    """Reports as JSON, or as aligned lines under a heading that comes with the first."""

    def __init__(self, as_json: bool) -> None:
        self._as_json, self._started = as_json, False

    def text(self, report: Report, label: str | None = None) -> str:
        """Return the line of a report. An alarm ends it, and any other message has a line of its own."""
        if self._as_json:
            return json.dumps(label_facts(label) | report.to_json())
        cells = {"updates": f"{report.updates:>11,}", "counts": f"{report.shots:>14,.0f}"}
        if report.time is not None:
            cells["time"] = f"  {printable(report.when or f'{report.time:.13g}'):>14}"
        if fidelity := report.fidelity:
            cells["fidelity"] = f"{fidelity.value:>10.4f}"
            if not math.isnan(fidelity.low):
                cells["95% band"] = f"  [{fidelity.low:.4f}, {fidelity.high:.4f}]"
        cells["purity"] = f"{report.purity:>8.4f}"
        if label:
            cells["  label"] = f"  {printable(label):>5}"
        heading = "" if self._started else "".join(k.rjust(len(cell)) for k, cell in cells.items()) + "\n"
        self._started = True
        first = next((message for message in report.messages if message.raised), None)
        others = [f"{label}: " * bool(label) + str(each) for each in report.messages if each is not first]
        line = "".join(cells.values()) + (f"  {first}" if first else "")
        return heading + "\n  ".join(map(printable, [line, *others]))
