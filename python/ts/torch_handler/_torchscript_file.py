"""Serves a TorchScript file that has no handler, where the native runtime cannot.

It reads requests and names outputs as that runtime does, so clients need not know which serves.
"""

from __future__ import annotations

import io
import itertools
from typing import Any, Iterator

from ts.context import Context
from ts.torch_handler import _device, _formats, _rows
from ts.utils.modules import is_installed, require
from ts.utils.util import InvalidRequest

torch = require("torch", "a TorchScript file")

_DTYPES = {"FP16": "float16", "BF16": "bfloat16", "FP32": "float32", "FP64": "float64"}
_NUMBERS = {"int": int, "float": float, "bool": bool}
_MOST_RETYPED = 4
_NPY = b"\x93NUMPY"


class TorchScriptFile:
    def initialize(self, context: Context) -> None:
        config = context.model_yaml_config or {}
        _, self.device = _device.choose(context.system_properties.get("gpu_id"))
        path = (context.manifest or {})["model"]["serializedFile"]
        self.model = _formats.load_torchscript(path, self.device).eval()
        self.outputs = [port.get("name") for port in config.get("outputs") or []]

        parameters = {each.name: each for each in self.model.forward.schema.arguments[1:]}
        ports = config.get("inputs") or [
            {"name": name} for name, each in parameters.items() if not each.has_default_value()
        ]
        names = [port.get("name") for port in ports]
        places = names if set(names) <= set(parameters) else list(parameters)
        # By a request's name for it: what the YAML says of an input, and its parameter.
        self.inputs = {
            name or place: (port, parameters[place])
            for name, port, place in zip(names, ports, places)
        }
        for name, (_, parameter) in self.inputs.items():
            if str(parameter.type) not in ("Tensor", "Optional[Tensor]", *_NUMBERS):
                raise TypeError(f"input '{name}' is no tensor or number; write a handler for it")

    def handle(self, rows: list[Any], context: Context) -> list[Any]:
        # One run each: a file does not say whether its rows are independent of each other.
        answers: list[Any] = []
        for row in rows:
            try:
                answers.append(self._answer(row))
            except InvalidRequest as error:
                answers.append(InvalidRequest(str(error)))
        return answers

    def _answer(self, row: dict[str, Any]) -> Any:
        if set(self.inputs) <= set(row) - {"data", "body"}:
            body = {name: _decoded(row[name]) for name in self.inputs}
        else:
            body = _decoded(next(iter(row.values())) if len(row) == 1 else _rows.value_of(row))
        if isinstance(body, dict) and "instances" in set(body) - set(self.inputs):
            return {"predictions": self._predictions(body["instances"])}
        given = {name: self._tensor(name, value) for name, value in self._by_name(body).items()}
        batched = {name: self._with_batch(name, tensor) for name, tensor in given.items()}
        outputs = self._run(batched)
        if all(batched[name].dim() > given[name].dim() for name in given):
            least = 2 if len(outputs) == 1 else 1  # a lone output stays an array
            outputs = {
                name: each[0] if each.dim() >= least and len(each) == 1 else each
                for name, each in outputs.items()
            }
        return _answer_of(outputs)

    def _predictions(self, instances: Any) -> list[Any]:
        if not (isinstance(instances, list) and instances):
            raise InvalidRequest('"instances" must be a list of at least one')
        named = [self._by_name(each) for each in instances]
        outputs = self._run({n: self._tensor(n, [each[n] for each in named]) for n in self.inputs})
        if all(each.shape[:1] == (len(named),) for each in outputs.values()):
            return [_answer_of({n: v[at] for n, v in outputs.items()}) for at in range(len(named))]
        if len(named) > 1:
            raise InvalidRequest("An output has no row for each instance: send one at a time")
        return [_answer_of(outputs)]

    def _by_name(self, body: Any) -> dict[str, Any]:
        if not isinstance(body, dict) and len(self.inputs) == 1:
            return dict.fromkeys(self.inputs, body)
        if not (isinstance(body, dict) and set(body) == set(self.inputs)):
            raise InvalidRequest(f"Send a JSON object with the keys {', '.join(self.inputs)}")
        return body

    def _tensor(self, name: str, value: Any) -> Any:
        datatype = (self.inputs[name][0].get("datatype") or "").upper()
        dtype = getattr(torch, _DTYPES.get(datatype, datatype.lower())) if datatype else None
        try:
            tensor = torch.as_tensor(value, dtype=dtype)
            if dtype and not dtype.is_floating_point and (tensor != torch.as_tensor(value)).any():
                raise ValueError(f"they must fit {datatype}")
        except (TypeError, ValueError, RuntimeError, OverflowError) as error:
            raise InvalidRequest(f"Input '{name}' must be numbers in even lists: {error}") from None
        return tensor

    def _with_batch(self, name: str, tensor: Any) -> Any:
        shape = self.inputs[name][0].get("shape")
        if shape is None:
            return tensor
        fitted = tensor[None] if tensor.dim() == len(shape) - 1 else tensor
        if fitted.dim() != len(shape) or any(w not in (-1, n) for w, n in zip(shape, fitted.shape)):
            raise InvalidRequest(
                f"Input '{name}' must have the shape {shape}, but it has {list(tensor.shape)}"
            )
        return fitted

    def _run(self, tensors: dict[str, Any]) -> dict[str, Any]:
        """JSON does not say that 1 is a float, so after a failure such inputs are tried as FP32."""
        doubtful = [
            name
            for name, tensor in tensors.items()
            if tensor.dtype in (torch.int64, torch.float64)
            and not self.inputs[name][0].get("datatype")
        ][:_MOST_RETYPED]
        causes = []
        for count in range(len(doubtful) + 1):
            for retyped in itertools.combinations(doubtful, count):
                tried = {**tensors, **{name: tensors[name].float() for name in retyped}}
                try:
                    return self._name_outputs(self._forward(tried))
                except (RuntimeError, torch.jit.Error) as error:
                    if "out of memory" in str(error) or "can't allocate memory" in str(error):
                        raise
                    causes.append(str(error).strip().splitlines()[-1])
        raise InvalidRequest(f"The model refused the input: {causes[0]}")

    def _forward(self, tensors: dict[str, Any]) -> Any:
        arguments = {}
        for name, tensor in tensors.items():
            parameter = self.inputs[name][1]
            number = _NUMBERS.get(str(parameter.type))
            arguments[parameter.name] = number(tensor.item()) if number else tensor.to(self.device)
        with torch.no_grad():
            return self.model(**arguments)

    def _name_outputs(self, result: Any) -> dict[str, Any]:
        found = dict(_flattened(result, ""))
        if not self.outputs:
            return found
        if set(self.outputs) <= set(found):
            return {name: found[name] for name in self.outputs}
        if len(self.outputs) != len(found):
            raise ValueError(f"the model returned {', '.join(found)}, not the YAML's `outputs`")
        return {name or own: found[own] for name, own in zip(self.outputs, found)}


def _decoded(value: Any) -> Any:
    if not (isinstance(value, (bytes, bytearray)) and value.startswith(_NPY)):
        return _rows.parsed(value)
    try:
        return require("numpy", "a .npy request").load(io.BytesIO(value), allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise InvalidRequest(f"The .npy file cannot be read: {error}") from None


def _flattened(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, (tuple, list)):
        value = {at if name else f"output_{at}": each for at, each in enumerate(value)}
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _flattened(each, f"{name}.{key}" if name else str(key))
    elif value is not None:
        yield name or "output", torch.as_tensor(value)


def _answer_of(outputs: dict[str, Any]) -> Any:
    # An array keeps its type on the way to the Open Inference Protocol; a list does not.
    as_arrays = is_installed("numpy")
    plain = {
        name: each.cpu().numpy() if as_arrays and each.dtype != torch.bfloat16 else each.tolist()
        for name, each in outputs.items()
    }
    return plain if len(plain) != 1 else next(iter(plain.values()))
