"""Find out what a run would use, and what is wrong with it. Nothing is built, leased or changed.

`examination` goes through the parts in order. `host` reads the driver, CANN, the cards and the lease folder. `targets`
chooses the target Pythons, `packages` asks each one what it has, and `fit` compares the versions. `lanes` looks
for the programs of the lanes. The result is a `report.Report`, which `cli.doctor` prints.

`doctor` also works on other systems than Linux, so this package imports `backends`, `runner` and the card locks late.
"""

from cardlane.adopt.doctor.examination import examine
from cardlane.adopt.doctor.report import Report

__all__ = ["Report", "examine"]
