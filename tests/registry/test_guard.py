import getpass
import json

import pytest
from mlflow.exceptions import MlflowException

from clinigate.errors import InputError, RefusedError
from clinigate.registry.journal import AUTOMATIC, ENTRY_TAG, MANAGED_TAG, REQUEST_TAG
from clinigate.registry.runs import Training
from clinigate.storage import file_digest, write_text
from tests.registry.shelf import NAME, Shelf

pytestmark = pytest.mark.filterwarnings("ignore:.*transition_model_version_stage")


def champion(client):
    return int(client.get_model_version_by_alias(NAME, "champion").version)


def test_a_pass_is_promoted_by_a_plain_client_and_recorded(shelf, client):
    client.set_registered_model_alias(NAME, "champion", "3")
    entry = shelf.journal.entries[-1]
    assert champion(client) == 3
    assert (entry.by, entry.event.replaced, entry.event.version) == (getpass.getuser(), 1, 3)
    assert shelf.journal.judgements()[entry.event.evidence].decision.version == 3


def test_no_shortcut_through_mlflow_changes_the_champion(shelf, client):
    client.set_model_version_tag(NAME, "2", "verdict", "pass")
    tags = client.get_registered_model(NAME).tags
    failure = next(key for key, value in tags.items() if '"fail"' in value)
    forged = tags[failure].replace('"fail"', '"pass"')
    failed = client.get_model_version(NAME, "2")
    shortcuts = [
        (client.set_registered_model_alias, NAME, "champion", "2"),
        (client.set_registered_model_alias, NAME, "Champion", "2"),
        (client.set_registered_model_alias, NAME, "challenger", "2"),
        (client.delete_registered_model_alias, NAME, "champion"),
        (client.transition_model_version_stage, NAME, "2", "Production"),
        (client.set_registered_model_tag, NAME, failure, forged),
        (client.set_registered_model_tag, NAME, f"{ENTRY_TAG}00000099", forged),
        (client.set_registered_model_tag, NAME, REQUEST_TAG, forged),
        (client.delete_registered_model_tag, NAME, failure),
        (client.delete_registered_model_tag, NAME, MANAGED_TAG),
        (client.create_registered_model, "forged", tags),
        (client.create_model_version, NAME, failed.source, failed.run_id),
        (client.copy_model_version, f"models:/{NAME}/2", NAME),
        (client.copy_model_version, f"models:/{NAME}/2", "production"),
        (client.delete_model_version, NAME, "1"),
        (client.delete_registered_model, NAME),
        (client.rename_registered_model, NAME, "other"),
    ]
    before = shelf.journal
    for call, *arguments in shortcuts:
        with pytest.raises(MlflowException, match="Refused by clinigate"):
            call(*arguments)
    assert shelf.journal == before


def test_other_models_are_left_alone(shelf, client, tmp_path):
    client.create_registered_model("theirs")
    client.create_model_version("theirs", str(tmp_path))
    client.set_registered_model_alias("theirs", "champion", "1")
    client.transition_model_version_stage("theirs", "1", "Production")
    assert client.get_model_version_download_uri("theirs", "1") == str(tmp_path)
    with pytest.raises(InputError, match="does not manage"):
        shelf.registry.register("theirs", tmp_path, "digest", Training({}, {}))
    client.delete_model_version("theirs", "1")
    client.rename_registered_model("theirs", "renamed")
    client.delete_registered_model("renamed")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda shelf: shelf.judge(1, policy="stricter"), "policy has changed"),
        (lambda shelf: shelf.judge(1, test_data="more"), "test data has changed"),
        (lambda shelf: shelf.move(shelf.add()), "champion has changed"),
    ],
)
def test_a_stale_pass_is_refused_with_the_command_that_renews_it(shelf, client, change, reason):
    change(shelf)
    with pytest.raises(MlflowException, match=f"{reason}.*clinigate promote {NAME} 3"):
        client.set_registered_model_alias(NAME, "champion", "3")


def test_an_edited_policy_is_seen_before_anything_runs(shelf, client):
    policy = shelf.registry.root / "policy.yaml"
    write_text(policy, "lax")
    shelf.judge(3, watched={policy.name: file_digest(policy)})
    write_text(policy, "strict")
    with pytest.raises(MlflowException, match=r"policy\.yaml has changed"):
        client.set_registered_model_alias(NAME, "champion", "3")


def test_an_experiment_is_an_attempt_but_neither_a_pass_nor_a_change(shelf):
    tried = shelf.add(policy="lax", experiment=True)
    with pytest.raises(RefusedError, match="only in an experiment"):
        shelf.move(tried)
    assert shelf.journal.attempts("t", "a new bundle") == 5
    assert shelf.journal.staleness(3) is None


@pytest.mark.parametrize(
    "file", ["data/bundle/w.safetensors", "data/bundle/bundle.json", "MLmodel"]
)
def test_overwritten_artifacts_are_never_promoted(shelf, client, file):
    client.log_text(client.get_model_version(NAME, "3").run_id, "{}", f"model/{file}")
    for kind in ("promoted", "overridden"):
        with pytest.raises(RefusedError, match="changed since it was registered"):
            shelf.move(3, kind, "urgent")


def test_an_overwritten_champion_does_not_load(client):
    client.log_text(client.get_model_version(NAME, "1").run_id, "{}", "model/MLmodel")
    with pytest.raises(MlflowException, match="MLmodel is missing or changed"):
        client.get_model_version_download_uri(NAME, "1")


def test_an_override_needs_a_reason_and_is_recorded(shelf, client):
    with pytest.raises(RefusedError, match="a reason is needed"):
        shelf.move(2, "overridden", " ")
    shelf.move(2, "overridden", "the camera changed")
    move = shelf.journal.entries[-1].event
    assert (champion(client), move.kind, move.reason) == (2, "overridden", "the camera changed")


def test_a_withdrawn_version_is_not_promoted_again_automatically(shelf, client):
    shelf.move(3)
    with pytest.raises(RefusedError, match="it never was"):
        shelf.move(2, "rolled back", "try")
    shelf.move(1, "rolled back", "misses children")
    assert champion(client) == 1
    assert shelf.journal.rivals(None) == [1]
    with pytest.raises(RefusedError, match="only a person"):
        shelf.move(3, via=AUTOMATIC)


def test_a_withdrawn_bundle_stays_withdrawn_under_a_new_number(shelf, client):
    shelf.move(bad := shelf.judge(shelf.register("bad")))
    shelf.move(1, "rolled back", "it misses children")
    client.delete_model_version(NAME, str(bad))
    again = shelf.judge(shelf.register("bad"))
    with pytest.raises(RefusedError, match="only a person"):
        shelf.move(again, via=AUTOMATIC)


def test_earlier_champions_remain_the_standard(shelf, client):
    shelf.move(3)
    assert shelf.journal.rivals(None) == [3, 1]
    assert shelf.journal.staleness(3) is None
    with pytest.raises(MlflowException, match="former champion"):
        client.delete_model_version(NAME, "1")


def test_the_challenger_is_always_the_newest_version(shelf, client):
    assert shelf.journal.aliases["challenger"] == 3
    client.delete_model_version(NAME, "3")
    assert shelf.journal.aliases["challenger"] == 2


def test_the_same_bundle_gives_the_same_version(shelf):
    assert [shelf.register("same"), Shelf(shelf.registry.root).register("same")] == [4, 4]


def test_a_version_shows_the_run_of_its_latest_judgement(shelf, client):
    shelf.judge(3, "insufficient")
    params = client.get_run(client.get_model_version(NAME, "3").run_id).data.params
    assert params == {"gate.verdict": "insufficient", "seed": "weights 5"}


def test_history_carries_its_format_version(client):
    tags = client.get_registered_model(NAME).tags
    entries = [json.loads(text) for key, text in tags.items() if key.startswith(ENTRY_TAG)]
    assert [entry["format_version"] for entry in entries] == [1] * 7
