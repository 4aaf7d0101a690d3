server:
  drainTimeout: 2m # terminationGracePeriodSeconds has to cover it
