send_crash_reports:
  enabled: false
