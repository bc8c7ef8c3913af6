"""How each route carries a vector of INT32, there and back.

An HTTP form's `wrap` gives the path, further header lines and the body, and its `unwrap` takes the
answer's head and body. A gRPC form's `wrap` gives a message, and its `unwrap` takes one.
"""

import json
import re
import struct

from harness.rpc import INFERENCE, inference
from tritonclient.grpc import service_pb2 as oip

from soak.models import FLOW

_JSON_BYTES = re.compile(rb"inference-header-content-length: (\d+)", re.IGNORECASE)


def _as_json(payload):
    return str(list(struct.unpack(f"<{len(payload) // 4}i", payload))).encode()


def _from_numbers(numbers):
    return struct.pack(f"<{len(numbers)}i", *numbers)


def _prediction_body(model, payload):
    return payload if model.handler else b"[%b]" % _as_json(payload)


def _prediction_payload(model, body):
    return body if model.handler else _from_numbers(json.loads(body.decode())[0])


def _check_echo(call, answer_id, model_name):
    if (answer_id, model_name) != (str(call.id), call.model.name):
        raise ValueError(f"it is for request {answer_id} to {model_name}")


class HttpPrediction:
    name, over_http = "HTTP /predictions", True

    def wrap(self, call):
        route = b"wfpredict" if call.model is FLOW else b"predictions"
        path = b"/%b/%b" % (route, call.model.name.encode())
        return path, b"", _prediction_body(call.model, call.payload)

    def unwrap(self, call, head, body):
        return _prediction_payload(call.model, body)


class HttpInferJson:
    name, over_http = "HTTP /v2, JSON", True
    document = b'{"id":"%d","inputs":[{"name":"x","datatype":"INT32","shape":[1,%d],"data":%b}]}'

    def wrap(self, call):
        body = self.document % (call.id, len(call.payload) // 4, _as_json(call.payload))
        path = b"/v2/models/%b/infer" % call.model.name.encode()
        return path, b"Content-Type: application/json\r\n", body

    def unwrap(self, call, head, body):
        answer = json.loads(body.decode())
        _check_echo(call, answer["id"], answer["model_name"])
        return _from_numbers(answer["outputs"][0]["data"])


class HttpInferBinary:
    name, over_http = "HTTP /v2, binary", True
    document = (
        b'{"id":"%d","parameters":{"binary_data_output":true},"inputs":[{"name":"x",'
        b'"datatype":"INT32","shape":[1,%d],"parameters":{"binary_data_size":%d}}]}'
    )

    def wrap(self, call):
        document = self.document % (call.id, len(call.payload) // 4, len(call.payload))
        path = b"/v2/models/%b/infer" % call.model.name.encode()
        length = b"Inference-Header-Content-Length: %d\r\n" % len(document)
        return path, length, document + call.payload

    def unwrap(self, call, head, body):
        json_bytes = int(_JSON_BYTES.search(head)[1])
        answer = json.loads(body[:json_bytes])
        _check_echo(call, answer["id"], answer["model_name"])
        return body[json_bytes:]


class GrpcPrediction:
    name, over_http, method = "gRPC Predictions", False, INFERENCE + "Predictions"

    def wrap(self, call):
        request = inference.PredictionsRequest(model_name=call.model.name)
        request.input["body"] = _prediction_body(call.model, call.payload)
        return request.SerializeToString()

    def unwrap(self, call, message):
        body = inference.PredictionResponse.FromString(message).prediction
        return _prediction_payload(call.model, body)


class GrpcStream(GrpcPrediction):
    name, method = "gRPC StreamPredictions", INFERENCE + "StreamPredictions"


class GrpcInfer:
    name, over_http, method = "gRPC ModelInfer", False, "/inference.GRPCInferenceService/ModelInfer"

    def wrap(self, call):
        request = oip.ModelInferRequest(model_name=call.model.name, id=str(call.id))
        request.inputs.add(name="x", datatype="INT32", shape=(1, len(call.payload) // 4))
        request.raw_input_contents.append(call.payload)
        return request.SerializeToString()

    def unwrap(self, call, message):
        answer = oip.ModelInferResponse.FromString(message)
        _check_echo(call, answer.id, answer.model_name)
        return answer.raw_output_contents[0]
