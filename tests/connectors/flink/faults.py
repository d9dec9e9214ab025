"""Code that Flink's workers import."""

from lakehouse import Table


class Dying(Table):
    """Fails once before the commit that reaches one `ts`, and once after that of another."""

    def __init__(self, table, folder, **moments):
        vars(self).update(vars(table), folder=folder, moments=moments)

    def apply_changes(self, rows, *args, **options):
        self.fail_once("before", rows)
        super().apply_changes(rows, *args, **options)
        self.fail_once("after", rows)

    def fail_once(self, moment, rows):
        if rows["ts"].max() >= self.moments[moment] and not (self.folder / moment).exists():
            (self.folder / moment).touch()
            raise RuntimeError(f"injected {moment} a commit")
