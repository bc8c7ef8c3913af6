"""The first worker of a model: chooses the point in its load from which the others are forked."""

from __future__ import annotations

import os
import stat

from torchd_worker import preload, template
from torchd_worker.loader import load_handler
from ts.torch_handler._device import leaving_cuda_alone

TYPE_CHECKING = False
if TYPE_CHECKING:
    from torchd_worker.loader import Entry
    from torchd_worker.spec import Spec
    from ts.context import Context


def has_socket() -> bool:
    """A script that stands in for Python may have replaced standard input."""
    try:
        return stat.S_ISSOCK(os.fstat(0).st_mode)
    except OSError:
        return False


class Seed:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        # The socket comes as standard input, which a handler expects to be empty.
        self._server_fd = os.dup(0)
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
        # Not those that Python has opened at its start, as for a monitoring agent.
        self._inherited_fds = set(filter(os.get_inheritable, template.open_files()))
        self._shares_weights = False
        self.is_forking = False

    def load_handler(self, context: Context) -> Entry:
        """Returns in this process, and again in each worker that is forked."""
        spec = self._spec
        entry = load_handler(
            spec.handler, spec.model_dir, context, found=lambda path: self._prepare(path, context)
        )
        if self._shares_weights:
            self._fork(context)
        return entry

    def _prepare(self, path: str, context: Context) -> None:
        spec = self._spec
        model = (spec.manifest or {}).get("model") or {}
        needs_torch = preload.is_for_torch(model)
        if spec.template == "weights" and spec.gpu_id is not None:
            template.decline(self._server_fd, "the model runs on a GPU")
        elif spec.template == "weights" or (
            spec.template == "either"
            and preload.is_built_in(path)
            and needs_torch
            and spec.gpu_id is None
        ):
            self._shares_weights = True
        else:
            with leaving_cuda_alone():
                if preload.import_libraries(path, spec.model_dir, needs_torch):
                    self._fork(context)
                else:
                    template.decline(self._server_fd, "")

    def _fork(self, context: Context) -> None:
        self.is_forking = True
        try:
            own_spec = template.leave_template(self._server_fd, self._inherited_fds)
        finally:
            self.is_forking = False
        if own_spec:
            self._spec.gpu_id = context.system_properties["gpu_id"] = own_spec.gpu_id
