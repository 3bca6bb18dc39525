"""Dividing a carbon limit among tenants, after CarbonShare (Thiede, Irwin and Shenoy, ICPE 2026)."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from moo.commands import flag_name
from moo.contract import ControlEntry, Study, StudyEntry, Verdict
from moo.errors import InputError
from moo.studies.shares.keys import ControlOptions, ExportOptions, Settings
from policies.shares.spaces import NO_LIMIT, SPACES

if TYPE_CHECKING:
    from moo.control import Dashboard
    from moo.control.folder import Stored
    from moo.control.session import Controller, Session
    from moo.export import Target
    from moo.results.policy_file import PolicyFile
    from moo.results.run import Run


def _back_end(scheduler: str | None) -> Any:
    """The module with `open_controller`, `release` and `dashboard`. A scheduler's stores its name as `scheduler`."""
    if scheduler is None:
        from moo.studies.shares.control import controller

        return controller
    if scheduler == "slurm":
        from moo.studies.shares.control import slurm

        return slurm
    raise InputError(f"a shares policy cannot be enforced with --scheduler {scheduler}.", fix="Only slurm holds jobs.")


class Control(ControlEntry):
    subject = "tenant"
    options = ControlOptions

    def open(self, policy: "PolicyFile", session: "Session[ControlOptions]") -> "Controller":
        for name in ("cgroup_root", "agents", "certificate", "meter") if session.options.scheduler else ():
            if getattr(session.options, name):
                raise InputError(f"{flag_name(name)} is for cgroups, and --scheduler holds jobs instead.")
        back_end, stored = _back_end(session.options.scheduler), session.folder.load()
        if stored and stored.get("scheduler") != session.options.scheduler:
            cause = f"holds the state of a controller for {stored.get('scheduler') or 'cgroups'}."
            raise InputError(cause, file=session.folder.path, fix="Name another folder with --state.")
        return back_end.open_controller(policy, session)

    def agent(self, session: "Session[ControlOptions]") -> "AbstractContextManager[Controller]":
        from moo.studies.shares.control.agent import serving

        return serving(session)

    def release(self, session: "Session[ControlOptions]") -> None:
        _back_end(session.folder.load().get("scheduler")).release(session)

    def dashboard(self, folder: Path, stored: "Stored") -> "Dashboard":
        return _back_end(stored.data.get("scheduler")).dashboard(folder, stored)


class Entry(StudyEntry):
    name = "shares"
    model_version = 3
    keys = Settings
    families = SPACES
    export_options = ExportOptions
    own_amounts = ("limit_kg",)
    controller = Control()

    def study_class(self) -> type[Study]:
        from moo.studies.shares.study import SharesStudy

        return SharesStudy

    def targets(self) -> Mapping[str, "Target"]:
        from moo.studies.shares.export import TARGETS

        return TARGETS

    def advice(self, run: "Run", found: Verdict) -> Verdict:
        from moo.studies.shares.verdict import verdict

        return verdict(run, found)

    def caveats(self, policy: "PolicyFile") -> Mapping[str, Sequence[str]]:
        from moo.studies.shares.verdict import caveats

        return {"Before you enforce it": caveats(policy)} if self.control_flags(policy) else {}

    def control_flags(self, policy: "PolicyFile") -> str:
        return "--scheduler slurm" if policy.site.get("whole_jobs") and policy.family != NO_LIMIT else ""
