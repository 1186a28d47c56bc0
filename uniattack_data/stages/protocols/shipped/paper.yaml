# The recipe behind Table 2 of the UniAttackData paper, as its released lists follow it.
# A print whose environment is not recorded counts as both indoor and outdoor.
p1:
  description: The released P1. No digital method is in two splits, and every person is in all three.
  expected: [shared_subjects, holes]
  train:
    - &live {methods: live, frames: 5}
    - {methods: [print, sim-print], where_not: {environment: outdoor}, frames: 3}
    - {methods: ila-da, people: all, frames: 1}
    - {methods: dagan, people: all, frames: 1}
  dev:
    - *live
    - {methods: [print, sim-print], where_not: {environment: indoor}, frames: 3}
    - {methods: alma, people: all, frames: 1}
    - {methods: facedancer, people: all, frames: 1}
  test:
    - *live
    - {methods: [replay, sim-replay], frames: 3}
    - {methods: [demiguise, fgtm, ssah, advdrop], people: all, frames: 1}
    - {methods: [insightface, simswap, safa, oneshotth], people: all, frames: 1}

p2.1:
  description: The released P2.1. Trained on digital attacks, tested on everyone's physical ones.
  expected: [shared_subjects, holes]
  train:
    - *live
    - {methods: adversarial, people: all, part: [0, 5/6], frames: 1}
    - {methods: deepfake, people: all, part: [0, 5/6], frames: 1}
  dev:
    - *live
    - {methods: adversarial, people: all, part: [5/6, 1], frames: 1}
    - {methods: deepfake, people: all, part: [5/6, 1], frames: 1}
  test:
    - *live
    - {methods: physical, except: mask, people: all, frames: 1}

p2.2:
  description: The released P2.2. Trained on physical attacks, tested on everyone's digital ones.
  expected: [shared_subjects, holes]
  train:
    - *live
    - {methods: physical, except: mask, people: [train, dev], frames: 1}
  dev:
    - *live
    - {methods: physical, except: mask, people: test, frames: 1}
  test:
    - *live
    - {methods: [adversarial, deepfake], people: all, frames: 1}
