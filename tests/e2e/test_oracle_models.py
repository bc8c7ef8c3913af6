"""Real models give the same answers on pip's TorchServe and on torchd, from the same archives."""

import contextlib
import pickle
import subprocess

import pytest
from harness import Server, python_of, request, wait_until, write_mar, write_model
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from zoo import assert_close, load, made, pack

from bench import torchserve
from bench.environments import site_packages
from bench.ports import free_ports
from bench.processes import ProcessTree

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]
LABELS = ["index_to_name.json"]
PATIENT = "responseTimeout: 900\nstartupTimeout: 900\n"
TEXT = {"Content-Type": "text/plain"}


class Pair:
    """TorchServe and torchd on one store. Each method returns both results, in that order."""

    def __init__(self, store, ports):
        self.store, self.ports = store, ports

    def ask(self, path, body=None, method="POST", offset=0, **options):
        ports = [port + offset for port in self.ports]
        replies = [request(port, method, path, body, timeout=900, **options) for port in ports]
        assert [reply.status for reply in replies] == [200, 200], [r.text[:999] for r in replies]
        return replies

    def agree(self, path, body=None, tolerance=0, **options):
        """The answer, which is the same to the byte unless a tolerance is given."""
        theirs, ours = self.ask(path, body, **options)
        if tolerance:
            assert_close(ours.json(), theirs.json(), tolerance)
        else:
            assert ours.body == theirs.body
        return ours

    @contextlib.contextmanager
    def loaded(self, package):
        self.ask(f"/models?url={package.name}&initial_workers=1&synchronous=true", offset=1)
        yield
        self.ask(f"/models/{package.stem}", method="DELETE", offset=1)


@contextlib.contextmanager
def both(factory, env):
    """torchd's workers run in `env`; TorchServe's see its packages, and torch."""
    store = factory.mktemp("store")

    def prepare(name):
        folder, port = factory.mktemp(name), free_ports(torchserve.PORT_COUNT)
        return folder, [*torchserve.start_args(folder, port, store, {}), "--enable-model-api"], port

    def is_up(port):
        with contextlib.suppress(ConnectionError):
            return request(port + 1, "GET", "/models").status == 200

    threads = {"OMP_NUM_THREADS": "1"}  # on which the order of a sum depends
    packages = str(site_packages(env))
    folder, args, their_port = prepare("torchserve")
    command = torchserve.quiet_command(folder, args, {**threads, "PYTHONPATH": packages})
    with ProcessTree(command, folder):
        wait_until(lambda: is_up(their_port), "TorchServe", timeout=120)
        torchd = Server(*prepare("torchd"), env={**threads, "TORCHD_PYTHON": python_of(env)})
        try:
            wait_until(lambda: is_up(torchd.port), "torchd")
            yield Pair(store, [their_port, torchd.port])
        finally:
            torchd.stop()


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with both(tmp_path_factory, "models") as started:
        yield started


def images():
    return [(made("tiny") / name).read_bytes() for name in ("rgb.jpg", "tall.png")]


def eager(net):
    return {"modelFile": f"{net}.py", "serializedFile": f"{net}.pth"}


@pytest.mark.parametrize(
    ("name", "files", "config", "tolerance"),
    [
        ("eager", eager("resnet"), "", 0),
        ("scripted", {"serializedFile": "resnet.pt"}, "", 0),
        ("compiled", eager("resnet"), "pt2: {compile: {enable: true, backend: inductor}}", 1e-6),
    ],
)
def test_resnet_18_under_image_classifier(pair, name, files, config, tolerance):
    options = {"handler": "image_classifier", "config": PATIENT + config, **files}
    with pair.loaded(pack(pair.store, name, made("real"), LABELS, **options)):
        answers = [pair.agree(f"/predictions/{name}", i, tolerance).json() for i in images()]
    assert [len(answer) for answer in answers] == [5, 5] and answers[0] != answers[1]


@pytest.mark.parametrize(
    ("handler", "maker", "net", "route"),
    [
        ("image_classifier", "tiny", "classifier", "explanations"),
        ("image_segmenter", "tiny", "segmenter", "predictions"),
        ("object_detector", "tiny", "detector", "predictions"),
        ("object_detector", "real", "ssd", "predictions"),
    ],
)
def test_the_other_image_handlers(pair, handler, maker, net, route):
    with pair.loaded(pack(pair.store, net, made(maker), LABELS, handler=handler, **eager(net))):
        for image in images():
            assert pair.agree(f"/{route}/{net}", image).json()


def test_a_torchvision_detector_in_torchscript_answers_as_the_eager_one(start, store):
    server = start(env={"TORCHD_PYTHON": python_of("models")})
    for name, files in [("eager", eager("ssd")), ("scripted", {"serializedFile": "ssd.pt"})]:
        pack(store, name, made("real"), handler="object_detector", config=PATIENT, **files)
        load(server, name)
    replies = [server.predict(name, images()[0], timeout=300) for name in ("eager", "scripted")]
    wanted, found = (reply.json() for reply in replies)
    assert len(wanted) == 5
    assert_close(found, wanted)


SENTENCES = [
    "I <b>don't</b> like Café&nbsp;!",
    "It's the cats' bowl; they won't eat, and we can't. Y'all <br /> seen 3.5 &amp; more?",
    "Let's say she'd \"like\" cats (we're naïve) at 5 o'clock: the rabbit's < 2 &lt; ﬁve",
]
VOCABULARY = """
import zlib

class Vocabulary:
    def __getitem__(self, ngram):
        return zlib.crc32(ngram.encode()) % 20
"""


def test_text_classifier(pair, tmp_path):
    # Any n-gram has an id, so that each word that differs changes the answer.
    (tmp_path / "vocabulary.py").write_text(VOCABULARY)
    save = "import torch, vocabulary; torch.save(vocabulary.Vocabulary(), 'source_vocab.pt')"
    subprocess.run([python_of("models"), "-c", save], cwd=tmp_path, check=True)
    files = {name: (tmp_path / name).read_bytes() for name in ("vocabulary.py", "source_vocab.pt")}
    # TorchServe unpickles no object otherwise.
    allow = "import vocabulary\ntorch.serialization.add_safe_globals([vocabulary.Vocabulary])\n"
    files["words.py"] = (made("tiny") / "words.py").read_text() + allow
    options = {"handler": "text_classifier", "files": files, **eager("words")}
    with pair.loaded(pack(pair.store, "words", made("tiny"), LABELS, **options)):
        for sentence in SENTENCES:
            assert len(pair.agree("/predictions/words", sentence).json()) == 7
            assert pair.agree("/explanations/words", sentence).json()["words"]


DISTILBERT = """
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from ts.torch_handler.base_handler import BaseHandler

class Handler(BaseHandler):
    def initialize(self, context):
        folder = context.system_properties["model_dir"]
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.model = AutoModelForSequenceClassification.from_pretrained(folder).eval()

    def preprocess(self, data):
        return self.tokenizer([row["body"] for row in data], padding=True, return_tensors="pt")

    @torch.inference_mode()
    def inference(self, inputs):
        return self.model(**inputs).logits.softmax(dim=1)

    def postprocess(self, data):
        return [dict(zip(self.model.config.id2label.values(), row)) for row in data.tolist()]
"""
DISTILGPT2 = """
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from ts.handler_utils.utils import send_intermediate_predict_response
from ts.torch_handler.base_handler import BaseHandler

class Handler(BaseHandler):
    def initialize(self, context):
        folder = context.system_properties["model_dir"]
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.model = AutoModelForCausalLM.from_pretrained(folder).eval()

    def preprocess(self, data):
        return self.tokenizer(data[0]["body"], return_tensors="pt")["input_ids"]

    @torch.inference_mode()
    def inference(self, ids):
        context = self.context
        for _ in range(8):
            token = self.model(ids).logits[:, -1:].argmax(dim=-1)
            ids = torch.cat([ids, token], dim=1)
            text = self.tokenizer.decode(token[0])
            send_intermediate_predict_response([text], context.request_ids, "", 200, context)
        return ["."]

    def postprocess(self, data):
        return data
"""


def transformer(store, name, source):
    folder = write_model(store / name, source, config=PATIENT)
    for file in (made("real") / name).iterdir():
        (folder / file.name).symlink_to(file)
    return folder


def chunks(port, path, body):
    """curl's --raw keeps the framing, in which each chunk follows its size."""
    command = ["curl", "-sS", "--raw", "--noproxy", "*", "-H", "Content-Type: text/plain"]
    raw = subprocess.check_output([*command, "-d", body, f"http://127.0.0.1:{port}{path}"])
    return list(filter(None, raw.split(b"\r\n")[1::2]))


def test_a_distilbert_handler(pair):
    with pair.loaded(transformer(pair.store, "distilbert", DISTILBERT)):
        for text, label in [
            ("A joy to watch.", "POSITIVE"),
            ("Dull, and far too long.", "NEGATIVE"),
        ]:
            assert pair.agree("/predictions/distilbert", text, headers=TEXT).json()[label] > 0.99


def test_a_streaming_distilgpt2_handler(pair):
    with pair.loaded(transformer(pair.store, "distilgpt2", DISTILGPT2)):
        path, prompt = "/predictions/distilgpt2", "The capital of France is"
        theirs, ours = (chunks(port, path, prompt) for port in pair.ports)
    assert ours == theirs
    assert len(ours) == 9 and b" the" in ours


SKLEARN = """
import pickle

class Handler:
    def initialize(self, context):
        with open(context.system_properties["model_dir"] + "/model.pkl", "rb") as file:
            self.model = pickle.load(file)

    def handle(self, data, context):
        return self.model.predict_proba([row["body"] for row in data]).tolist()
"""


def test_a_scikit_learn_handler_with_no_torch(tmp_path_factory):
    """Only torchd goes without: TorchServe's worker imports torch, so it is given one."""
    assert subprocess.run([python_of("test"), "-c", "import torch"], capture_output=True).returncode
    flowers, kinds = load_iris(return_X_y=True)
    model = LogisticRegression(max_iter=1000).fit(flowers, kinds)
    with both(tmp_path_factory, "test") as pair:
        mar = write_mar(pair.store / "iris.mar", SKLEARN, files={"model.pkl": pickle.dumps(model)})
        with pair.loaded(mar):
            for flower in flowers[::50].tolist():
                answer = pair.agree("/predictions/iris", json=flower).json()
                assert_close(answer, model.predict_proba([flower])[0].tolist())
