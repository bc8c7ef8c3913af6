preprocess:
  color: grey
  resize: [28, 28]
postprocess:
  softmax: true
  top_k: 3
