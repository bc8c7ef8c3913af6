models:
  retry-attempts: 1
  timeout-ms: 2000
  digits:
    url: examples/digits/digits.onnx

dag:
  pixels: [digits, ink]
  digits: [report]
  ink: [report]
