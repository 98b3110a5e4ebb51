"""pumice_hub_resolve, `pull` and `list` against a mock hub, and against huggingface_hub's use of the same cache."""

import json
import os
import random
import resource
import signal
import subprocess
from pathlib import Path

import huggingface_hub
import pytest
from mock_hub import MockHub, blob_hash

PROGRAM = Path(os.environ["PUMICE_BUILD"], "tests", "test_hub_resolve")
OK, ARGUMENT, IO, FORMAT, UNSUPPORTED, NETWORK, CANCELLED = 0, 1, 4, 5, 6, 12, 13
WEIGHTS = random.Random(1).randbytes(300_000)
MODEL = {
    "config.json": b'{"model_type": "llama"}',
    "tokenizer.json": b'{"version": "1.0"}',
    "chat_template.jinja": b"{{ messages }}",
    "generation_config.json": b"",
    "model.safetensors": WEIGHTS,
}
EXTRAS = {"README.md": b"# Tiny", "pytorch_model.bin": b"pickle", "onnx/model.safetensors": b"other"}
GGUFS = [
    "tiny-BF16.gguf",
    "tiny-F16.gguf",
    "tiny.Q4_K_M.gguf",
    "tiny-Q4_K_S.gguf",
    "tiny #1 ü%2F-q5_0.gguf",
    "mmproj-F16.gguf",
    "Q8_0/tiny-Q8_0-00001-of-00002.gguf",
    "Q8_0/tiny-Q8_0-00002-of-00002.gguf",
]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    mock = MockHub()
    mock.files = EXTRAS | MODEL
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGINGFACE_", "XDG_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HF_ENDPOINT", mock.front.url + "/")
    monkeypatch.chdir(tmp_path)
    mock.cache = tmp_path / ".cache/huggingface/hub"
    mock.folder = mock.cache / "models--acme--tiny"
    mock.partial = mock.folder / "blobs" / (blob_hash("model.safetensors", WEIGHTS) + ".incomplete")
    mock.python_options = {"cache_dir": mock.cache, "endpoint": mock.front.url, "token": False}
    yield mock
    mock.close()


def start(model, *options, **variables):
    return subprocess.Popen([PROGRAM, model, *options], stdout=subprocess.PIPE, text=True, env=os.environ | variables)


def finish(process):
    *progress, last = process.stdout.read().splitlines()
    assert process.wait() == 0
    status, text = last.split(" ", 1)
    return int(status), text, [tuple(map(int, line.split()[1:])) for line in progress]


def resolve(model="acme/tiny", *options, **variables):
    status, text, _ = finish(start(model, *options, **variables))
    assert status == OK, text
    return Path(text)


def refuse(expected, cause, model="acme/tiny", *options, **variables):
    status, text, _ = finish(start(model, *options, **variables))
    assert (status, cause in text, text.startswith(model)) == (expected, True, True), text
    return text


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def use_ggufs(hub, names=GGUFS):
    hub.files = {name: name.encode() for name in names}


def test_downloads_only_what_the_model_needs(hub):
    status, path, progress = finish(start("acme/tiny"))
    assert (status, Path(path)) == (OK, hub.folder / "snapshots" / hub.commit)
    assert contents(Path(path)) == MODEL
    total = sum(map(len, MODEL.values()))
    assert progress == sorted(progress) and progress[-1] == (total, total)


def test_cached_model_asks_nothing(hub):
    path = resolve()
    hub.front.requests.clear()
    assert finish(start("acme/tiny")) == (OK, str(path), [])
    assert hub.front.requests == []


def test_weights_can_come_later(hub):
    assert "model.safetensors" not in contents(resolve("acme/tiny", "--skip-weights"))
    refuse(NETWORK, "HF_HUB_OFFLINE", HF_HUB_OFFLINE="1")
    assert contents(resolve()) == MODEL
    assert len(hub.downloads()) == len(set(hub.downloads()))


def test_shards_follow_the_index(hub):
    shards = {"model-1.safetensors": b"one", "model-2.safetensors": b"two"}
    index = json.dumps({"weight_map": dict(zip("ab", shards, strict=True))}).encode()
    model = {"config.json": b"{}", "model.safetensors.index.json": index} | shards
    hub.files = model | {"consolidated.safetensors": b"all"}
    assert contents(resolve()) == model


@pytest.mark.parametrize(
    ("tag", "chosen"),
    [
        ("", [2]),
        (":f16", [1]),
        (":BF16", [0]),
        (":Q4_K_S", [3]),
        (":Q5_0", [4]),
        (":Q8_0", [6, 7]),
        (":tiny-F16.gguf", [1]),
    ],
)
def test_tag_picks_a_gguf(hub, tag, chosen):
    use_ggufs(hub)
    assert resolve("acme/tiny" + tag).read_text() == GGUFS[chosen[0]]
    assert hub.downloads() == [GGUFS[i] for i in chosen]


def test_unclear_choice_lists_the_files(hub):
    use_ggufs(hub)
    refuse(ARGUMENT, "there are tiny-BF16.gguf, tiny-F16.gguf", "acme/tiny:Q4_K")
    use_ggufs(hub, GGUFS[:2])
    refuse(ARGUMENT, "tiny-BF16.gguf, tiny-F16.gguf")
    use_ggufs(hub, GGUFS[6:7])
    refuse(FORMAT, "needs " + GGUFS[7])
    hub.files = EXTRAS
    refuse(UNSUPPORTED, "no GGUF file and no model.safetensors")
    assert hub.downloads() == []


def test_a_whole_gguf_counts_before_its_shards_and_before_weights_without_settings(hub):
    names = ["tiny-q4_k_m-00001-of-00002.gguf", "tiny-q4_k_m-00002-of-00002.gguf", "tiny-q4_k_m.gguf"]
    use_ggufs(hub, [*names, "model.safetensors"])
    assert [resolve(f"acme/tiny{tag}").name for tag in ("", ":Q4_K_M", f":{names[0]}")] == [names[i] for i in (2, 2, 0)]


def test_a_tokenizer_needs_no_settings(hub):
    hub.files = {"tokenizer.json": b"{}"}
    assert contents(resolve("acme/tiny", "--skip-weights")) == hub.files


def test_limits_on_the_index_and_the_listing(hub):
    hub.files = {"config.json": b"{}", "model.safetensors.index.json": bytes(2**25 + 1)}
    refuse(UNSUPPORTED, "the limit is 33554432")
    assert hub.downloads() == []
    hub.api_reply = (200, bytes(2**26 + 1))
    refuse(NETWORK, "has over 67108864 bytes")


def test_new_commit_keeps_cached_models(hub):
    use_ggufs(hub)
    resolve("acme/tiny:F16")
    hub.commit = "2" * 40
    resolve("acme/tiny:BF16")
    assert resolve("acme/tiny:F16", HF_HUB_OFFLINE="yes").parent.name == hub.commit


def test_cancelled_download_resumes(hub):
    hub.may_finish.clear()
    refuse(CANCELLED, "cancelled", "acme/tiny", "--cancel-after", "1000")
    held = hub.partial.stat().st_size
    assert 0 < held < len(WEIGHTS) and not list(hub.folder.rglob("model.safetensors"))
    hub.may_finish.set()
    assert contents(resolve()) == MODEL
    assert hub.storage.requests[-1][2]["Range"] == f"bytes={held}-"
    assert not hub.partial.exists()


@pytest.mark.parametrize("handler", [signal.SIG_IGN, signal.SIG_DFL], ids=["full disk", "killed"])
def test_download_that_ends_midway_shows_no_model_and_resumes(hub, handler):
    def limit_files():
        signal.signal(signal.SIGXFSZ, handler)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    ended = subprocess.run([PROGRAM, "acme/tiny"], preexec_fn=limit_files, capture_output=True, text=True)
    assert "File too large" in ended.stdout if handler == signal.SIG_IGN else ended.returncode == -signal.SIGXFSZ
    assert hub.partial.stat().st_size == 100_000
    refuse(NETWORK, "not in the cache", HF_HUB_OFFLINE="1")
    assert contents(resolve()) == MODEL and not hub.partial.exists()


def test_broken_connections_are_taken_up(hub):
    hub.bytes_per_connection = 100_000
    assert contents(resolve()) == MODEL
    assert [headers["Range"] for _, _, headers in hub.storage.requests] == [None, "bytes=100000-", "bytes=200000-"]


def test_download_that_gets_nowhere_ends(hub):
    hub.bytes_per_connection, hub.honours_ranges = 100_000, False
    refuse(NETWORK, "cannot download model.safetensors")


@pytest.mark.parametrize("honours_ranges", [True, False])
@pytest.mark.parametrize(
    "held", [WEIGHTS[:999], b"x" * 999, WEIGHTS, WEIGHTS + b"x"], ids=["good", "bad", "all", "more"]
)
def test_any_partial_file_ends_right(hub, held, honours_ranges):
    hub.honours_ranges = honours_ranges
    hub.partial.parent.mkdir(parents=True)
    hub.partial.write_bytes(held)
    assert contents(resolve()) == MODEL


@pytest.mark.parametrize(
    ("name", "sent", "cause"),
    [
        ("model.safetensors", WEIGHTS[::-1], "model.safetensors arrived damaged"),
        ("config.json", MODEL["config.json"].upper(), "config.json arrived damaged"),
        ("model.safetensors", WEIGHTS + b"x", "more than the 300000 bytes"),
        ("model.safetensors", b"<html>", "sent 6 of the 300000 bytes"),
    ],
    ids=["large", "small", "long", "short"],
)
def test_wrong_bytes_never_appear(hub, name, sent, cause):
    hub.substitutes, hub.honours_ranges = {name: sent}, False
    refuse(NETWORK, cause)
    assert not (hub.folder / "blobs" / blob_hash(name, MODEL[name])).exists()
    hub.substitutes, hub.honours_ranges = {}, True
    assert contents(resolve()) == MODEL


def test_damaged_cache_is_mended(hub):
    path = resolve()
    (path / "model.safetensors").write_bytes(WEIGHTS[:5])
    (path / "tokenizer.json").resolve().unlink()
    (hub.folder / "trees" / f"{hub.commit}.json").write_text("{")
    assert contents(resolve()) == MODEL


def test_two_processes_download_once(hub):
    hub.may_finish.clear()
    processes = []
    for _ in range(2):
        processes.append(start("acme/tiny"))
        seen = set()
        for line in processes[-1].stdout:
            if line in seen and not line.endswith(" 0\n") and hub.storage.requests:
                break  # It reports the same count twice, so it is waiting.
            seen.add(line)
    hub.may_finish.set()
    for process in processes:
        assert contents(Path(finish(process)[1])) == MODEL
    assert len(hub.storage.requests) == 1


def test_huggingface_hub_reads_our_cache(hub):
    path = resolve()
    hub.front.requests.clear()
    for offline in (True, False):
        options = hub.python_options | {"local_files_only": offline}
        assert Path(huggingface_hub.hf_hub_download("acme/tiny", "config.json", **options)) == path / "config.json"
        assert Path(huggingface_hub.snapshot_download("acme/tiny", allow_patterns=list(MODEL), **options)) == path
    assert hub.downloads() == []
    scan = huggingface_hub.scan_cache_dir(hub.cache)
    assert scan.warnings == [] and [set(repository.refs) for repository in scan.repos] == [{"main"}]


def test_we_read_huggingface_hubs_cache(hub):
    path = huggingface_hub.snapshot_download("acme/tiny", **hub.python_options)
    hub.front.requests.clear()
    assert resolve() == Path(path)
    assert hub.front.requests == []


def test_cache_of_single_files_is_used_and_completed(hub):
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        path = Path(huggingface_hub.hf_hub_download("acme/tiny", name, **hub.python_options)).parent
    assert resolve(HF_HUB_OFFLINE="1") == path
    hub.api_reply = (503,)
    assert resolve() == path
    hub.api_reply = None
    hub.front.requests.clear()
    assert contents(resolve()) == MODEL
    assert hub.downloads() == ["chat_template.jinja"]


@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ({"XDG_CACHE_HOME": "~/x"}, "x/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": "~/дом 🏠"}, "дом 🏠/hub"),
        ({"HF_HOME": "~/home", "HF_HUB_CACHE": "~/models"}, "models"),
    ],
)
def test_variables_place_the_cache(hub, tmp_path, variables, cache):
    assert resolve(**variables).parents[2] == tmp_path / cache


@pytest.mark.parametrize("source", ["variable", "file"])
def test_token_reaches_only_the_hub(hub, source):
    hub.required_token, hub.pages_elsewhere = "hf_test", True
    refuse(NETWORK, "gated; ask for access on its page, and set HF_TOKEN")
    assert "hf_other" not in refuse(NETWORK, "check that the token", HF_TOKEN="hf_other")
    if source == "file":
        (hub.cache.parent / "token").write_bytes(b"hf_test\r\n")
    variables = {"HF_TOKEN": " hf_test\r\nX-Extra: 1"} if source == "variable" else {}
    assert contents(resolve("acme/renamed", **variables)) == MODEL
    assert {headers["Authorization"] for _, _, headers in hub.storage.requests} == {None}
    assert {headers["X-Extra"] for _, _, headers in hub.front.requests} == {None}


def test_token_stays_behind_when_only_the_host_changes_or_another_asks_for_it(hub):
    hub.required_token, hub.storage_wants_token = "hf_test", True
    refuse(NETWORK, "cannot download model.safetensors", HF_TOKEN="hf_test")
    assert {headers["Authorization"] for _, _, headers in hub.storage.requests} == {None}
    hub.storage_url = hub.front.url.replace("127.0.0.1", "localhost")
    assert contents(resolve(HF_TOKEN="hf_test")) == MODEL
    sent = {(headers["Host"].split(":")[0], headers["Authorization"]) for _, _, headers in hub.front.requests}
    assert sent == {("127.0.0.1", "Bearer hf_test"), ("localhost", None)}


def test_token_can_be_withheld(hub):
    resolve(HF_TOKEN="hf_test", HF_HUB_DISABLE_IMPLICIT_TOKEN="1")
    assert {headers["Authorization"] for _, _, headers in hub.front.requests} == {None}


def test_a_redirect_cannot_name_a_local_file(hub, tmp_path):
    hub.storage_url = tmp_path.as_uri()
    assert "not supported or disabled" in refuse(NETWORK, "cannot download model.safetensors")


def test_masked_hash_means_gated(hub):
    use_ggufs(hub)
    hub.masks_hashes = True
    refuse(NETWORK, "gated")


def test_server_cannot_name_files_outside_the_snapshot(hub, tmp_path):
    names = ["../../../../out.gguf", "a/../../out.gguf", f"{tmp_path}/out.gguf", "..\\out.gguf"]
    use_ggufs(hub, names)
    refuse(UNSUPPORTED, "no GGUF file")
    hub.files |= {"config.json": b"{}", "model.safetensors.index.json": b'{"weight_map": {"a": "a/../../out.gguf"}}'}
    refuse(FORMAT, "tensor a is not one of its folder")
    hub.files, hub.commit = MODEL, "../../out"
    refuse(NETWORK, "not a hub's")
    assert not list(tmp_path.rglob("*out*"))


def test_hub_failures_are_explained(hub):
    refuse(NETWORK, "no such file or folder, and no such repository", "acme/absent")
    refuse(NETWORK, "HF_HUB_OFFLINE is set", HF_HUB_OFFLINE="TRUE")
    Path("file").touch()
    refuse(IO, "cannot create the folder file/hub", HF_HOME="file")
    hub.api_reply = (200, b"<html>Sign in to the network</html>")
    refuse(NETWORK, "check HF_ENDPOINT")
    hub.api_reply = (503,)
    refuse(NETWORK, "503")


@pytest.mark.parametrize(
    "path", ["tiny", "./tiny", "../tiny", "a/b/c", "acme/tiny.gguf", "my models/a", "acme/", "a--b/c"]
)
def test_mistyped_path_stays_local(hub, path):
    assert refuse(IO, "", path) == f"{path}: no such file or folder"
    assert hub.front.requests == []


def test_a_pasted_url_is_told_the_form_of_a_name(hub):
    refuse(IO, "as owner/name", f"{os.environ['HF_ENDPOINT']}acme/tiny")
    assert hub.front.requests == []


def test_local_folder_comes_first(hub):
    Path("acme/local").mkdir(parents=True)
    assert resolve("acme/local") == Path("acme/local")
    assert hub.front.requests == []
    assert refuse(IO, "", "acme/locl") == "acme/locl: no such file or folder"
    assert contents(resolve()) == MODEL


def command(*arguments, status=0):
    result = subprocess.run([PROGRAM.parents[1] / "pumice", *arguments], capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result


def listed():
    return {model.pop("name"): model for model in json.loads(command("list", "--json").stdout)}


def test_an_unsupported_model_is_refused_before_its_weights_come(hub):
    hub.files = MODEL | {"config.json": b'{"model_type": "novel"}'}
    assert 'acme/tiny: the setting model_type is "novel"' in command("run", "acme/tiny", "Hi", status=1).stderr
    assert "acme/tiny: not a SAM 2 model" in command("bench", "sam2", "acme/tiny", status=1).stderr
    assert "model.safetensors" not in hub.downloads()
    hub.commit, hub.files = "2" * 40, MODEL
    assert "model.safetensors: not a safetensors file" in command("run", "acme/tiny", "Hi", status=1).stderr


def test_pull_updates_what_other_commands_leave(hub):
    old = resolve()
    hub.commit, hub.files = "2" * 40, MODEL | {"chat_template.jinja": b"mended"}
    assert resolve() == old
    hub.front.requests.clear()
    new = Path(command("pull", "acme/tiny").stdout.strip())
    assert (contents(new), hub.downloads(), resolve()) == (hub.files, ["chat_template.jinja"], new)


def test_a_pull_that_fails_says_so_and_keeps_the_model(hub):
    old = resolve()
    hub.commit, hub.files = "2" * 40, MODEL | {"model.safetensors": WEIGHTS[::-1]}
    hub.substitutes = {"model.safetensors": WEIGHTS}
    assert "arrived damaged" in command("pull", "acme/tiny", status=1).stderr
    hub.api_reply = (503,)
    assert "503" in command("pull", "acme/tiny", status=1).stderr
    assert (resolve(), contents(old)) == (old, MODEL)


def test_list_gives_names_that_resolve(hub):
    empty = command("list")
    assert (empty.stdout, "no models" in empty.stderr, listed()) == ("", True, {})
    use_ggufs(hub, [*GGUFS, "old/tiny-Q2_K.gguf", "tiny-Q2_K.gguf"])
    hub.files |= MODEL
    names = ["acme/tiny", "acme/tiny:F16", "acme/tiny:Q8_0", "acme/tiny:old/tiny-Q2_K.gguf"]
    paths = command("pull", *names).stdout.splitlines()
    sizes = [sum(map(len, MODEL.values())), len(GGUFS[1]), len(GGUFS[6] + GGUFS[7]), len("old/tiny-Q2_K.gguf")]
    hub.front.requests.clear()
    assert listed() == {n: {"bytes": size, "path": path} for n, size, path in zip(names, sizes, paths, strict=True)}
    assert [str(resolve(name)) for name in names] == paths
    assert command("list").stdout.splitlines()[0].split() == ["acme/tiny", "0.3", "MB"]
    assert hub.front.requests == []


def test_list_leaves_out_what_is_not_whole(hub):
    use_ggufs(hub)
    hub.files |= MODEL
    resolve("acme/tiny", "--skip-weights")
    resolve("acme/tiny:Q8_0").with_name(Path(GGUFS[7]).name).unlink()
    for stray in "models--gpt2", "models--acme--empty", "datasets--acme--tiny":
        (hub.cache / stray).mkdir()
    assert listed() == {}


def test_list_finds_what_huggingface_hub_downloaded(hub):
    use_ggufs(hub)
    path = huggingface_hub.hf_hub_download("acme/tiny", GGUFS[2], **hub.python_options)
    assert listed() == {"acme/tiny:Q4_K_M": {"bytes": len(GGUFS[2]), "path": path}}
