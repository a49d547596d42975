# A full-size search for a GPU cluster, with as many trials on a GPU as pay.
name: squad-gpu
data:
  train: rajpurkar/squad
  test: rajpurkar/squad
  vectors: hf://stanfordnlp/glove/glove.840B.300d.zip#glove.840B.300d.txt
model:
  vector_match: true
  char_filters: 100
  highway_layers: 2
  dropout: {uniform: [0.05, 0.25]}
  one_of:
    - name: bidaf
      hidden_size: {choice: [96, 128]}
      modelling_layers: {int: [1, 2]}
      self_attention: {choice: [false, true]}
    - name: qanet
      hidden_size: {choice: [96, 128]}
      heads: {choice: [1, 2, 4, 8]}
      blocks: {int: [2, 7]}
      survival: 0.9
    - name: transformer
      hidden_size: {choice: [128, 192]}
      heads: {choice: [2, 4, 8]}
      blocks: {int: [1, 3]}
      modelling_blocks: {int: [2, 6]}
train:
  epochs: 9
  batch_size: 32
  optimizer: {choice: [muon, adamw]}
  lr: {log: [2e-4, 2e-2]}
  warmup: {choice: [linear, exponential, logarithmic]}
  warmup_share: {log: [0.004, 0.1]}
  decay: {choice: [linear, cosine, wsd]}
  weight_average: 0.999
search:
  trials: 120
resources: {cpus: 2, gpus: auto}
retrain:
  epochs: 24
