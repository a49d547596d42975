# An attention-only reader that trains: no recurrence, no convolution, no pretrained encoder.
# It is the winner of benchmarks/study/rescue.yaml, trained for longer.
name: transformer-rescued
data:
  train: rajpurkar/squad
  test: rajpurkar/squad
  vectors: hf://stanfordnlp/glove/glove.6B.zip#glove.6B.50d.txt
model:
  name: transformer
  hidden_size: 48
  heads: 2
  join: flow
  blocks: 1
  modelling_blocks: 3
  positions: distance
  max_answer: 15
train:
  examples: 120000
  batch_size: 32
  lr: 0.0034
  warmup_steps: 48
