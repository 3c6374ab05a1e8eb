# They expect a scrape job named sepsis-cds, and rounds every five minutes. docs/operations.md says what to do.
groups:
  - name: sepsis-cds
    rules:
      - alert: SepsisServiceDown
        expr: absent(up{job="sepsis-cds"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "No instance answers. No one is being watched." }
      # A site with no fhir_url has no rounds, and should leave this one out.
      - alert: SepsisRoundsStopped
        expr: min(sepsis_cds_round_age_seconds) > 900
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "No round has succeeded for 15 minutes." }
      - alert: SepsisStoreDown
        expr: sepsis_cds_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "The database does not answer. No alert can be opened." }
      - alert: SepsisPagesStuck
        expr: max(sepsis_cds_outbox_depth) > 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "Pages are waiting and cannot be sent." }
      # Every instance reports the same trouble, so `max` makes one alarm of each kind.
      - alert: SepsisTrouble
        expr: max by (kind) (sepsis_cds_trouble) == 1
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "Patients may be going unwatched: {{ $labels.kind }}." }
      - alert: SepsisManyUnknown
        expr: sum(sepsis_cds_patients{tier="unknown"}) / sum(sepsis_cds_patients) > 0.3
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "Nearly a third of patients cannot be assessed." }
      - alert: SepsisFhirErrors
        expr: sum(rate(sepsis_cds_fhir_errors_total[10m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Requests to the FHIR server keep failing." }
      - alert: SepsisHooksSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(sepsis_cds_hook_seconds_bucket[10m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "One hook in twenty takes over half a second." }
      - alert: SepsisAuditGap
        expr: sum(increase(sepsis_cds_audit_gaps_total[10m])) > 0
        labels: { severity: warning }
        annotations: { summary: "Cards were given without being recorded." }
