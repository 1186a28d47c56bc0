# Two corpora as one: OULU-NPU's prints and replays, and the fakes of FaceForensics++.
# Each keeps its official splits. Put FaceForensics++'s splits/ folder beside its original_sequences/.
# Here the camera goes with the kind of attack, so expect the audit to report a format shortcut.
source: [OULU-NPU, FaceForensics++]
dataset: oulu-ff/dataset
manifests: oulu-ff/manifests
runs: oulu-ff/runs

forge:
  methods: [live]     # forge nothing: only copy what the corpora hold
  frames: protocols

train:
  protocols: [p1]
