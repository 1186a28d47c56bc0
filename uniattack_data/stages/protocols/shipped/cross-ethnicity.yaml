ethnicity-$each:
  description: Trained on $each people, and tested on those of the other ethnicities.
  expected: holes  # a fake whose donor is of the wrong ethnicity is left out
  for_each: ethnicity
  train: &one
    - {methods: live, where: {ethnicity: $each}}
    - {methods: [deepfake, adversarial, physical], where: {ethnicity: $each}}
  dev: *one
  test:
    - {methods: live, where: {ethnicity: any}, where_not: {ethnicity: $each}}
    - {methods: [deepfake, adversarial, physical], where: {ethnicity: any}, where_not: {ethnicity: $each}}
