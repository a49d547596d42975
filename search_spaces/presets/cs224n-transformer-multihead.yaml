# The 2018 CS224n report's Transformer with multi-head attention from context to question.
name: cs224n-transformer-multihead
data:
  train: rajpurkar/squad
  test: rajpurkar/squad
  vectors: hf://stanfordnlp/glove/glove.6B.zip#glove.6B.100d.txt
model:
  name: transformer
  join: multihead
  hidden_size: 100
  heads: 10
  blocks: 2
  modelling_blocks: 0
  positions: sinusoidal
  norm: post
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
  warmup: exponential
  warmup_start: 1e-3  # from 1e-6
  warmup_steps: 1000
