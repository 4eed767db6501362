"""A registry stocked with stand-in models, for tests of its rules that need no network run."""

import tempfile
from pathlib import Path

from clinigate.models.bundle import SPEC_FILE, Bundle, BundleSpec, Member
from clinigate.registry.client import Display, Registry
from clinigate.registry.journal import Decision, Judged, Moved
from clinigate.registry.runs import Training
from clinigate.registry.seal import BUNDLE_FOLDER
from clinigate.storage import file_digest, write_json, write_text

NAME = "throat"


class Shelf:
    def __init__(self, root: Path, name: str = NAME):
        self.registry = Registry(root)
        self.name = name

    @property
    def journal(self):
        return self.registry.journal(self.name)

    def register(self, weights: str) -> int:
        with tempfile.TemporaryDirectory() as scratch:
            model = Path(scratch)
            folder = model / BUNDLE_FOLDER
            write_text(model / "MLmodel", "flavors: {}\n")
            write_text(folder / "w.safetensors", weights)
            member = Member(
                weights="w.safetensors", sha256=file_digest(folder / "w.safetensors"), seen=[]
            )
            spec = BundleSpec(
                task="classification", target="label", classes=["a", "b"], case=[], where={},
                threshold=0.5, synthetic=True, config={}, members=[member], threshold_seen=[],
            )  # fmt: skip
            write_json(folder / SPEC_FILE, spec.model_dump())
            digest = Bundle.open(folder).digest
            return self.registry.register(self.name, model, digest, Training({"seed": weights}, {}))

    def judged(self, version, verdict="pass", *, test_data="t", policy="p", **more) -> Judged:
        journal = self.journal
        decision = Decision(
            version=version, verdict=verdict, bundle=journal.versions[version].bundle,
            test_data=test_data, test_images=test_data, policy=policy, predictions="x", setting="s",
            rivals=journal.rivals(version), champion=None,
        )  # fmt: skip
        return Judged(decision=decision, **more)

    def judge(self, version, verdict="pass", **more) -> int:
        display = Display(
            {"verdict": verdict}, {"auroc": 0.9}, verdict, {"verdict": verdict}, "<p>"
        )
        self.registry.record(self.name, self.judged(version, verdict, **more), display)
        return version

    def add(self, verdict="pass", **more) -> int:
        return self.judge(self.register(f"weights {len(self.journal.entries)}"), verdict, **more)

    def move(self, version, kind="promoted", reason="", via="test"):
        self.registry.move(self.name, Moved(kind=kind, version=version, reason=reason, via=via))
        return version
