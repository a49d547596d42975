# QANet as Yu et al. (2018) trained it, without their data augmentation. Meant for a GPU.
name: qanet-paper
data:
  train: rajpurkar/squad
  test: rajpurkar/squad
  vectors: hf://stanfordnlp/glove/glove.840B.300d.zip#glove.840B.300d.txt
model:
  name: qanet
  hidden_size: 128
  heads: 8
  embedding_convolutions: 4
  embedding_kernel: 7
  blocks: 7
  convolutions: 2
  kernel: 5
  passes: 3
  survival: 0.9
  char_filters: 200
  char_size: 64
  highway_layers: 2
  max_answer: 30
  dropout: 0.1
  word_match: false
  word_shape: false
  trained_words: 0
train:
  steps: 150000
  batch_size: 32
  optimizer: adam
  beta1: 0.8
  beta2: 0.999
  eps: 1e-7
  weight_decay: 3e-7
  lr: 1e-3
  warmup: logarithmic
  warmup_steps: 1000
  decay: constant
  weight_average: 0.9999
