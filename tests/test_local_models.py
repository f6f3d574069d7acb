"""How the local evaluator finds its models, tried with a tiny one that has random weights."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from prism_nb.core.errors import StudyStopped
from prism_nb.evaluators.local.models import Models

WATCHED = """
import sys

def refuse(event, details):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("tried the network")
        raise OSError

sys.addaudithook(refuse)
from prism_nb.evaluators.local.models import Models
print(len(Models("lab/tiny", "lab/tiny").phrasing(["the lamps"])))
"""


def test_downloaded_models_load_without_any_request(tiny_model, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    stored = home / "hub/models--lab--tiny"
    shutil.copytree(tiny_model, stored / "snapshots/1")
    (stored / "refs").mkdir()
    (stored / "refs/main").write_text("1")
    plain = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    done = subprocess.run([sys.executable, "-c", WATCHED], env=plain | {"HF_HOME": str(home)}, capture_output=True)
    assert done.stdout.decode().splitlines() == ["1"], done.stderr


@pytest.mark.parametrize("role", ["embedding", "nli"])
def test_a_model_without_its_tokenizer_is_refused(tiny_model, role):
    for path in tiny_model.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(StudyStopped, match="tokenizer's files are missing"):
        Models(**{role: str(tiny_model)}).phrasing(["the lamps"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"id2label": {"0": "entailment", "1": "not_entailment"}}, "`contradiction`"),
        ({"model_type": "bart", "is_encoder_decoder": True}, "encoder-decoder"),
    ],
)
def test_a_model_that_cannot_do_the_job_is_refused(tiny_model, change, cause):
    config = tiny_model / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(StudyStopped, match=cause):
        Models(nli=str(tiny_model)).load()


def test_the_speed_ups_change_no_result():
    from transformers import AutoModelForSequenceClassification

    pairs = [("Frost brightens the moss.", "The moss glows after frost."), ("The quay is long. " * 70, "It is short.")]
    models = Models()
    tokenizer, network = models.load()[1]
    plain = AutoModelForSequenceClassification.from_pretrained(network.name_or_path, dtype="float32")
    expected = [plain(**tokenizer(*pair, return_tensors="pt")).logits.softmax(-1)[0, 0].item() for pair in pairs]
    assert models.infer(pairs).entailment.tolist() == pytest.approx(expected, abs=1e-4)
