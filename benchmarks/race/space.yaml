# The space of the race: BiDAF against QANet on SQuAD, for two cores.
name: race
data:
  train: rajpurkar/squad
  validation: 0.03
  validation_limit: 1000
  test: rajpurkar/squad
  vectors: hf://stanfordnlp/glove/glove.6B.zip#glove.6B.50d.txt
model:
  vector_match: true
  max_answer: 15  # suits SQuAD; without it, the training data decides
  one_of:
    - name: bidaf
      narrow_flow: true
      hidden_size: {choice: [32, 48]}
    - name: qanet
      hidden_size: {choice: [32, 48]}
      heads: {choice: [1, 2, 4]}
      blocks: {int: [1, 2]}
      passes: 1
train:
  examples: 24000
  batch_size: 32
  optimizer: muon
  lr: {log: [1e-3, 3e-2]}
  warmup: {choice: [linear, exponential, logarithmic]}
  warmup_share: {log: [0.01, 0.25]}
