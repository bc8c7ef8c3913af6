"""Left out. Importing it says so."""

raise ImportError(
    "torchd leaves out ts.model_service_worker: its workers listen on no socket, and only the "
    "server starts them. To test a handler with no server, use ts.model_loader.TsModelLoader"
)
