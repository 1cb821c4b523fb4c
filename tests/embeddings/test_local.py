import json
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

from memhold.embeddings import loading
from memhold.embeddings.calibration import Calibration, samples
from memhold.embeddings.profiles import E5, PROFILES
from memhold.embeddings.settings import DEFAULT_MODEL
from memhold.errors import SetupError

pytestmark = pytest.mark.slow

# The default model as its makers publish it: safetensors, and no profile here.
SAFETENSORS_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
QUESTIONS, NOTES = samples()


def folder_of(model, weights, into):
    """A model folder as an operator would have it, made of links into the cache."""
    revision = PROFILES[model].revision if model in PROFILES else None
    source, _ = loading.locate(model, weights=[weights], revision=revision)
    for file in (*source.rglob("*.json"), source / weights):
        link = into / file.relative_to(source)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file.resolve())
    return str(into)


def overwrite(path, content):
    path.unlink(missing_ok=True)  # it is a link, and the cache must stay as it is
    path.write_text(json.dumps(content))


@pytest.fixture
def no_network(monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError("no route to the hub")

    monkeypatch.setattr(loading, "model_info", refuse)
    monkeypatch.setattr(loading, "hf_hub_download", refuse)


async def test_a_vector_depends_on_its_text_alone(minilm):
    together = await minilm.embed_passages(NOTES[:12], bulk=True)
    [alone] = await minilm.embed_passages(NOTES[5:6])
    assert np.array_equal(together[5], alone)
    assert np.linalg.norm(together, axis=1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("text", ["", " ", "[SEP]", "🙂", "word " * 1_000_000], ids=len)
async def test_any_text_has_a_vector(minilm, text):
    assert np.linalg.norm(await minilm.embed_query(text)) == pytest.approx(1, abs=1e-5)


async def test_no_texts_give_no_rows(minilm):
    assert (await minilm.embed_passages([])).shape == (0, 384)


async def test_one_sentence_at_the_end_of_a_long_section_is_found_by_meaning(minilm):
    sentence = "The spare key is under the blue pot"
    section = (" ".join(NOTES) * 2)[:30_000].rpartition(". ")[0] + ". " + sentence
    pieces = minilm.cut("Notes", section)
    vectors = await minilm.embed_passages([piece.text for piece in pieces])
    best = pieces[np.argmax(vectors @ await minilm.embed_query("where is the backup key hidden"))]
    assert sentence in section[best.start : best.end]


@pytest.mark.parametrize("model", PROFILES)
async def test_a_profile_answers_the_samples_and_its_calibration_is_current(opened, model):
    cached = huggingface_hub.try_to_load_from_cache(
        model, loading.TOKENIZER, revision=PROFILES[model].revision
    )
    if "multilingual" in model and not cached:
        pytest.skip("a 470 MB download: run .ci/peers/multilingual-model.sh")
    embedder = await opened(local_embedding_model=model)
    questions = await embedder.embed(QUESTIONS, query=True)
    notes = await embedder.embed_passages(NOTES)
    best_groups = np.argmax(questions @ notes.T, axis=1) // 5
    assert np.mean(best_groups == np.arange(len(QUESTIONS))) > 0.9
    measured, stored = Calibration.measure(questions=questions, notes=notes), embedder.calibration
    assert measured.notes == pytest.approx(stored.notes, abs=0.02)
    assert measured.questions == pytest.approx(stored.questions, abs=0.02)


def test_calibration_never_decreases_and_keeps_its_ends():
    scaled = [E5.calibration.between_notes(cosine) for cosine in np.linspace(-1.01, 1.01, 500)]
    assert scaled == sorted(scaled)
    assert (scaled[0], scaled[-1]) == (-1, 1)
    assert E5.calibration.between_notes(0.75) < 0.1


async def test_a_graph_built_from_safetensors_agrees_with_the_published_export(opened, tmp_path):
    exported = folder_of(DEFAULT_MODEL, "onnx/model.onnx", tmp_path / "exported")
    reference = await opened(local_embedding_model=exported)
    built = await opened(local_embedding_model=SAFETENSORS_MINILM)
    texts = [*NOTES[::8], " ".join(NOTES[:30])]
    agreement = (await built.embed_passages(texts) * await reference.embed_passages(texts)).sum(1)
    assert agreement.min() > 0.97
    assert agreement.mean() > 0.985
    for cosine in (0.7, 0.8, 0.9):  # one model, so calibrating it should change next to nothing
        assert built.calibrate(cosine) == pytest.approx(cosine, abs=0.03)


async def test_a_folder_that_holds_a_known_model_gets_its_profile(opened, tmp_path):
    folder = folder_of("intfloat/e5-small-v2", "model.safetensors", tmp_path / "model")
    embedder = await opened(local_embedding_model=folder)
    assert embedder.calibration is E5.calibration
    assert not np.array_equal(
        await embedder.embed_query("a"), *await embedder.embed_passages(["a"])
    )


async def test_a_model_s_own_pooling_prompts_and_window_are_used(opened, minilm, tmp_path):
    folder = Path(folder_of(SAFETENSORS_MINILM, "model.safetensors", tmp_path / "model"))
    overwrite(folder / loading.POOLING, {"pooling_mode_cls_token": True})
    overwrite(folder / loading.PROMPTS, {"prompts": {"query": "find: "}})
    overwrite(folder / loading.WINDOW, {"max_seq_length": 32})
    embedder = await opened(local_embedding_model=str(folder))
    [prefixed] = await embedder.embed_passages(["find: a key"])
    assert np.array_equal(await embedder.embed_query("a key"), prefixed)
    assert prefixed @ await minilm.embed_query("find: a key") < 0.9
    assert len(embedder.cut(None, "word " * 40)) > 1


@pytest.mark.usefixtures("minilm", "no_network")
async def test_a_cached_model_needs_no_network(opened):
    assert (await opened()).identity.dimension == 384


@pytest.mark.usefixtures("no_network")
async def test_a_model_that_cannot_be_downloaded_names_both_ways_out(opened, monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(SetupError, match=r"no route.*to a folder.*EMBEDDING_PROVIDER=none"):
        await opened()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        (loading.TOKENIZER, "cut short", "could not be loaded"),
        (loading.CONFIG, {"model_type": "mpnet"}, "export this one"),
        (loading.MODULES, [{"type": "sentence_transformers.models.Dense"}], "Dense layer"),
    ],
)
async def test_a_model_that_cannot_be_run_is_explained(opened, tmp_path, file, content, message):
    folder = folder_of(SAFETENSORS_MINILM, "model.safetensors", tmp_path / "model")
    overwrite(Path(folder) / "model.safetensors", "not weights")
    if file == loading.TOKENIZER:
        overwrite(Path(folder) / "model.onnx", "not a graph")
    overwrite(Path(folder) / file, content)
    with pytest.raises(SetupError, match=message):
        await opened(local_embedding_model=folder)


async def test_a_folder_that_is_missing_or_empty_is_explained(opened, tmp_path):
    with pytest.raises(SetupError, match="does not exist"):
        await opened(local_embedding_model=str(tmp_path / "absent"))
    with pytest.raises(SetupError, match=r"needs tokenizer\.json"):
        await opened(local_embedding_model=str(tmp_path))


async def test_a_size_that_the_model_lacks_stops_the_boot(opened):
    with pytest.raises(SetupError, match="384 dimensions, not 768"):
        await opened(embedding_dimensions=768)
