# The 2018 CS224n report's baseline: one GRU for both texts, and dot-product attention.
name: cs224n-baseline
data:
  train: rajpurkar/squad
  test: rajpurkar/squad
  vectors: hf://stanfordnlp/glove/glove.6B.zip#glove.6B.100d.txt
model:
  name: baseline
  cell: gru
  hidden_size: 100
  dropout: 0.15
  word_match: false
  word_shape: false
  trained_words: 0
  max_answer: 15
train:
  steps: 15000
  batch_size: 100
  optimizer: adam
  beta2: 0.999
  weight_decay: 0
  clip: 5
  decay: constant
  lr: 1e-3
  warmup: none
