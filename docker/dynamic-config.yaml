# The same settings as the embedded server: see src/testing/temporal-server.ts.
history.transferProcessorMaxPollRPS:
  - value: 1000
system.enableActivityEagerExecution:
  - value: true
history.timerProcessorMaxTimeShift:
  - value: 10ms
frontend.enableServerVersionCheck:
  - value: false
