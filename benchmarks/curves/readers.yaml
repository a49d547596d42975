# Small BiDAFs and QANets on word vectors, all trained to the end.
name: readers
data:
  train: rajpurkar/squad
  validation_limit: 800
  vectors: hf://stanfordnlp/glove/glove.6B.zip#glove.6B.50d.txt
model:
  max_answer: 15
  one_of:
    - name: bidaf
      hidden_size: {choice: [8, 16, 24]}
      dropout: {choice: [0, 0.1]}
    - name: qanet
      hidden_size: {choice: [16, 24]}
      heads: {choice: [1, 2]}
      blocks: {int: [1, 2]}
      convolutions: 1
      embedding_convolutions: 1
      passes: 1
train:
  steps: 270
  batch_size: 16
  lr: {log: [2e-4, 3e-1]}
  warmup: {choice: [linear, exponential, logarithmic]}
  warmup_share: {log: [0.01, 0.6]}
  decay: {choice: [constant, linear, inverse_sqrt]}
  stop_on_collapse: false
search:
  trials: 150
  sampler: random
  scheduler: none
  grace: 10
  keep_checkpoints: 0
