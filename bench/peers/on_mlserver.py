"""An MLServer runtime with one string in and one out."""

import mlserver
from mlserver.types import InferenceRequest, InferenceResponse, ResponseOutput

from bench.peers import text, work


class Runtime(mlserver.MLModel):
    async def load(self) -> bool:
        self._work = work.load()
        self._on_text = text.around(self._work)
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        bodies = payload.inputs[0].data.root
        answers = (self._work if isinstance(bodies[0], bytes) else self._on_text)(bodies)
        output = ResponseOutput(name="answer", datatype="BYTES", shape=[len(bodies)], data=answers)
        return InferenceResponse(model_name=self.name, outputs=[output])
