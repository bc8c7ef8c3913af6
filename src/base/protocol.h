/* Names that other servers' protocols fix, and that several folders must spell alike. */
#pragma once

/* The Open Inference Protocol: the length of the JSON in a body that has binary data after it. */
#define TD_OIP_LENGTH_HEADER "Inference-Header-Content-Length"

/* TorchServe: what comes before the UUID in a sequence id that the server makes. */
#define TD_SEQUENCE_ID_PREFIX "ts-seq-"
