# The 2018 CS224n report's BiDAF: its baseline with attention flow, and no modelling layer.
name: cs224n-bidaf
data:
  train: rajpurkar/squad
  test: rajpurkar/squad
  vectors: hf://stanfordnlp/glove/glove.6B.zip#glove.6B.100d.txt
model:
  name: bidaf
  cell: gru
  hidden_size: 100
  modelling_layers: 0
  window: 300
  dropout: 0.15
  word_match: false
  word_shape: false
  trained_words: 0
  max_answer: 15
train:
  steps: 15000
  batch_size: 30
  optimizer: adam
  beta2: 0.999
  weight_decay: 0
  clip: 5
  decay: constant
  lr: 1e-3
  warmup: none
