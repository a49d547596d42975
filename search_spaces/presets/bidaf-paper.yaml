# BiDAF as Seo et al. (2017) trained it. Meant for a GPU.
name: bidaf-paper
data:
  train: rajpurkar/squad
  test: rajpurkar/squad
  vectors: hf://stanfordnlp/glove/glove.6B.zip#glove.6B.100d.txt
model:
  name: bidaf
  hidden_size: 100
  modelling_layers: 2
  char_filters: 100
  char_size: 8
  char_kernel: 5
  highway_layers: 2
  dropout: 0.2
  word_match: false
  word_shape: false
  trained_words: 0
  max_answer: 15
train:
  epochs: 12
  batch_size: 60
  optimizer: adadelta
  lr: 0.5
  eps: 1e-6
  weight_decay: 0
  warmup: none
  decay: constant
  weight_average: 0.999
