# Audit rules for the staff example: trias audit rules apply configs/examples/audit.yaml
version: 1

rules:
  everything_by_hr:
    users: [hr_manager]
  salary_changes:
    table: public.staff
    columns: [salary]
    statements: [update]
    values: true
