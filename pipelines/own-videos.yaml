# A build from your own videos: uad-build run pipelines/own-videos.yaml
# Only `source` is required. Paths are relative to the folder that you run the command in.
source: videos
dataset: dataset
manifests: manifests
runs: runs

ingest:
  faces: buffalo_l
  seed: 0
  key_frames: 5

forge:
  methods: [landmark-swap, self-blend, fgtm, sim-print, sim-replay]  # morph and vae teach more about real deepfakes
  codec: lossless
  # frames: protocols   # forge only the frames that protocols use
  victims: [pack]       # the face pack's recogniser
  settings:
    fgtm: {epsilon: 16}

protocols:
  style: strict
  crop_size: 224
  crop_margin: 0.25

train:
  protocols: [p1, p2.1, p2.2]
  model: foundation
  epochs: 5
  recipe: paired
  settings: {learning_rate: 0.001}
