unseen-$each:
  description: Trained on every attack but $each, and tested on it alone.
  for_each: method
  train: &others
    - methods: live
    - {methods: [deepfake, adversarial, physical], except: $each}
  dev: *others
  test:
    - methods: live
    - methods: $each
