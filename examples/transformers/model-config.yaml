# Requests join and leave after each token, and one whose client has left ends there.
continuousBatching: true
batchSize: 8
startupTimeout: 600
handler:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
