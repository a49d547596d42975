# The 2018 CS224n report's baseline with Transformer encoders. Its rate makes it collapse;
# --set train.stop_on_collapse=false lets that play out.
name: cs224n-transformer-simple
data:
  train: rajpurkar/squad
  test: rajpurkar/squad
  vectors: hf://stanfordnlp/glove/glove.6B.zip#glove.6B.100d.txt
model:
  name: transformer
  join: dot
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
  lr: 0.2
  warmup: linear
  warmup_steps: 6400
