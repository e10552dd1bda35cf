views_deps += dependency('libcjson')
views_sources += files(
  'baseline.c',
  'charts.c',
  'deployed_report.c',
  'document.c',
  'document_html.c',
  'document_markdown.c',
  'document_text.c',
  'gallery.c',
  'insight.c',
  'inspection.c',
  'json.c',
  'layer_json.c',
  'report.c',
  'report_csv.c',
  'report_json.c',
  'section_detail.c',
  'section_facts.c',
  'section_layers.c',
  'section_verdict.c',
  'tuning_report.c',
)

page_assets = {}
foreach name, file : {'STYLE': 'page.css', 'SCRIPT': 'page.js'}
  text = import('fs').read(file)
  page_assets += {name: text.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')}
endforeach
views_sources += configure_file(
  input: 'page_assets.c.in',
  output: 'page_assets.c',
  configuration: page_assets,
)
