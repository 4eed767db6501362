"""Wall time of each command, the Python API and the served model, at three sizes of input.

    uv run --group bench python benchmarks/commands.py DEMO

DEMO is a demo project in which `dvc repro` and the studies have run. Its policy is edited and then
restored. The photos are of a phantom cohort that no model has seen.
"""

import base64
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import requests
from evaluation_speed import scores

import clinigate
from clinigate.pipelines.phantom.cohort import PhantomSettings, draw

PHOTOS, ROWS = (1, 30, 300), (1_000, 10_000, 100_000)
MODELS = {"pharynx": "throat", "tongue": "tongue", "prickles": "tongue"}


def run(*command: object) -> None:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)


def row(title: str, work: Callable[..., object], *inputs: object) -> None:
    cells = []
    for each in inputs:
        start = time.perf_counter()
        work(each)
        cells.append(f"{time.perf_counter() - start:.2f}")
    print("|", " | ".join([title, *cells]), "|", flush=True)


def head(*cells: object) -> None:
    print("\n|", " | ".join(map(str, cells)), "|\n" + "|---" * len(cells) + "|")


def without_input() -> None:
    head("Command", "Seconds")
    for words in ("--help", f"gate {' '.join(MODELS)}", "history", "audit"):
        row(f"`clinigate {words}`", lambda words: run("clinigate", *words.split()), words)
    row("`dvc repro` with nothing new", lambda word: run("dvc", word), "repro")
    policy = Path("evaluation/pharynx.yaml")
    before = policy.read_bytes()
    policy.write_bytes(before + b"min_patients: 11\n")
    try:
        row("`dvc repro` after a change of policy", lambda word: run("dvc", word), "repro")
    finally:
        policy.write_bytes(before)
        run("dvc", "repro")


def on_tables(scratch: Path) -> None:
    head("Seconds, by rows", *(f"{count:,}" for count in ROWS))
    tables, files = [scores(count, 10) for count in ROWS], [scratch / f"{n}.csv" for n in ROWS]
    for table, file in zip(tables, files, strict=True):
        table.to_csv(file, index=False)
    row("`clinigate.evaluate`", clinigate.evaluate, *tables)
    row("`clinigate evaluate`", lambda file: run("clinigate", "evaluate", file), *files)


def folders_of(scratch: Path, modality: str) -> list[Path]:
    files = sorted((scratch / "phantom/images").glob(f"*{modality}*"))
    for count in PHOTOS:
        (folder := scratch / f"{modality}{count}").mkdir()
        for file in files[:count]:
            shutil.copy(file, folder)
    return [scratch / f"{modality}{count}" for count in PHOTOS]


@contextmanager
def served(model: str) -> Iterator[Callable[[Path], None]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, command = f"http://127.0.0.1:{port}", ["mlflow", "models", "serve", "--port", str(port)]
    command += ["--model-uri", f"models:/{model}@champion", "--env-manager", "local"]

    def ask(folder: Path) -> None:
        images = [base64.b64encode(file.read_bytes()).decode() for file in folder.iterdir()]
        requests.post(f"{url}/invocations", json={"inputs": {"image": images}}).raise_for_status()

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(requests.ConnectionError):
                    requests.get(f"{url}/ping")
                    break
                time.sleep(0.2)
            yield ask
        finally:
            server.terminate()


def on_photos(scratch: Path) -> None:
    draw(scratch / "phantom", PhantomSettings(seed=1, patients=380))
    folders = {modality: folders_of(scratch, modality) for modality in ("throat", "tongue")}

    def command(words: str, modality: str) -> None:
        def work(folder: Path) -> None:
            out = [] if words == "check" else ["--out", tempfile.mkdtemp(dir=scratch)]
            run("clinigate", *words.split(), folder, *out)

        row(f"`clinigate {words}`", work, *folders[modality])

    head("Seconds, by photos", *PHOTOS)
    command("check", "tongue")
    for model, modality in MODELS.items():
        command(f"predict {model}", modality)
    command("prelabel", "tongue")
    command("saliency pharynx organs", "throat")
    for model, modality in MODELS.items():
        with served(model) as ask:
            row(f"A request to the served `{model}`", ask, *folders[modality])


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    without_input()
    with tempfile.TemporaryDirectory() as temporary:
        os.environ |= {"CLINIGATE_CACHE": temporary, "MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}
        on_tables(Path(temporary))
        on_photos(Path(temporary))
