p1:
  description: Every attack in every split.
  every_method: true
  train: &all
    - methods: live
    - methods: [deepfake, adversarial, physical]
  dev: *all
  test: *all

p2.1:
  description: Trained on digital attacks, tested on physical ones.
  train: &digital
    - methods: live
    - methods: [deepfake, adversarial]
  dev: *digital
  test: &physical
    - methods: live
    - methods: physical

p2.2:
  description: Trained on physical attacks, tested on digital ones.
  train: *physical
  dev: *physical
  test: *digital
