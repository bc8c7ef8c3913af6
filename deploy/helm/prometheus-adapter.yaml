# Values for prometheus-adapter's chart. They give the autoscaler each pod's waiting requests, over
# all its models. A queue's length jumps about between scrapes, hence the mean.
rules:
  custom:
    - seriesQuery: torchd_queue_depth{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      metricsQuery: sum by (<<.GroupBy>>) (avg_over_time(<<.Series>>{<<.LabelMatchers>>}[1m]))
