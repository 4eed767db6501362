import getpass
import json
import re
import sys

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from tests.registry import servers
from tests.registry.workspace import NAME

pytestmark = pytest.mark.slow


@pytest.fixture
def ui(project, tmp_path):
    """Version 1 is champion, 2 has failed, and 3 has passed and waits for a person."""
    project.edit(f"evaluation/{NAME}.yaml", "auto", "manual")
    project.release(-1)
    project.release(-1.5)
    (port,) = servers.free_ports(1)
    url = f"http://{servers.HOST}:{port}"
    command = [sys.executable, "-m", "clinigate", "ui", "--port", port]
    with servers.running(
        command, tmp_path / "log", servers.answers(f"{url}/health"), cwd=project.root
    ):
        yield url


@pytest.fixture
def page():
    chromium = servers.program("chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.route(lambda url: servers.HOST not in url, lambda route: route.abort())
        page.set_viewport_size({"width": 1600, "height": 1200})
        page.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)
        yield page


def make_champion(page, version):
    row = page.get_by_role("row", name=f"Version {version}")
    row.get_by_role("cell").nth(6).get_by_role("button").last.click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("combobox").fill("champion")
    dialog.get_by_role("combobox").press("Enter")
    dialog.get_by_role("heading").click()
    dialog.get_by_role("button", name="Save aliases").click()
    return dialog


def test_a_person_compares_is_refused_and_promotes_in_the_browser(page, project, ui, capsys):
    page.goto(f"{ui}/#/models/{NAME}")
    for version in (2, 3):
        page.get_by_role("row", name=f"Version {version}").get_by_role("checkbox").check()
    page.get_by_role("button", name="Compare", exact=True).click()
    verdicts = page.get_by_role("row", name="gate.verdict")
    expect(verdicts).to_contain_text("fail")
    expect(verdicts).to_contain_text("pass")
    for metric in ("auroc_low", "auroc_high", "auroc_worst_clinic"):
        expect(page.get_by_role("rowheader", name=metric, exact=True)).to_be_attached()

    page.goto(f"{ui}/#/models/{NAME}")
    dialog = make_champion(page, 2)
    expect(dialog).to_contain_text(re.compile("Refused by clinigate.*verdict is 'fail'"))
    dialog.get_by_role("button", name="Cancel").click()
    assert project.journal.champion == 1
    expect(make_champion(page, 3)).to_be_hidden()

    capsys.readouterr()
    assert project.run(f"history {NAME} --json") == 0
    change = json.loads(capsys.readouterr().out)[-1]
    assert (change["from"], change["to"], change["via"]) == (1, 3, "MLflow UI or REST")
    assert (change["by"], change["evidence"]["verdict"]) == (getpass.getuser(), "pass")

    run = change["evidence"]["run"]
    page.goto(f"{ui}/#/experiments/1/runs/{run}/artifacts/report.html")
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("St. Mary's (北京)")
    assert requests.get(f"{ui}/ajax-api/3.0/mlflow/assistant/config").status_code == 404
