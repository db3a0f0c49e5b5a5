# The dashboard: sections hold rows, and rows hold charts whose widths add up to 12.
# A chart's `dataset` is a file in datasets/. Its other keys are Superset's own chart settings,
# laid over those of its `kind`, with these short forms: a metric as {label: SQL}, `where`, and
# for a table `order_by` and `formats`.

kinds:
  number:
    viz_type: big_number_total
    height: 18
    y_axis_format: ",d"
    header_font_size: 0.5
  table:
    viz_type: table
    query_mode: raw
    allow_render_html: false  # names and categories are users' text
    show_cell_bars: false
    table_timestamp_format: "%Y-%m-%d %H:%M"
  axes: &axes
    show_legend: true
    legendType: scroll
    legendOrientation: top
    rich_tooltip: true
    truncateXAxis: false
    x_axis_title_margin: 0
    y_axis_title_margin: 0
  bars:
    <<: *axes
    viz_type: echarts_timeseries_bar
    orientation: horizontal  # leaves room for long names
  lines:
    <<: *axes
    viz_type: echarts_timeseries_line
    x_axis: finished_at
    time_grain_sqla: null
    x_axis_time_format: "%-d %b"
    tooltipTimeFormat: "%Y-%m-%d %H:%M:%S"
    markerEnabled: true
    markerSize: 7
  scatter:
    <<: *axes
    viz_type: echarts_timeseries_scatter
    markerSize: 4
    rich_tooltip: false
  heat_map:
    viz_type: heatmap_v2
    x_axis: feature
    groupby: segment
    sort_x_axis: alpha_asc
    sort_y_axis: alpha_desc
    linear_color_scheme: red_yellow_blue
    normalize_across: heatmap
    legend_type: continuous
    show_legend: true
    show_values: true
    show_percentage: false
    y_axis_format: "+.2f"
    xAxisLabelRotation: 20
    xscale_interval: 1
    yscale_interval: 1
    left_margin: 25
    bottom_margin: 10

sections:
  Segments:
    - - {title: Published version, kind: number, width: 3, dataset: models, metric: {Version: max(version)}}
      - {title: Segments, kind: number, width: 3, dataset: models, metric: {Segments: max(k)}}
      - {title: Rows in the fit, kind: number, width: 3, dataset: models, metric: {Rows: max(n_rows)}}
      - title: Mean silhouette
        kind: number
        width: 3
        dataset: models
        metric: {Silhouette: max(silhouette)}
        y_axis_format: ".2f"
    - - title: Rows per segment
        kind: bars
        width: 5
        dataset: segments
        x_axis: segment
        metrics: {Rows: sum(size)}
        color_by_primary_axis: true
        x_axis_sort: Rows
        show_legend: false
        show_value: true
        y_axis_format: ",d"
      - title: A sample of rows, in two dimensions
        kind: scatter
        width: 7
        dataset: projection
        x_axis: x
        groupby: [segment]
        metrics: {Y: avg(y)}
        x_axis_number_format: ".3~r"
    - - title: What sets each segment apart
        kind: table
        width: 12
        height: 36
        dataset: segments
        all_columns: [segment, size, share, description]
        order_by: {size: desc}
        formats: {size: ",d", share: ".1%"}

  Profiles:
    - - title: Difference from all rows, in standard deviations
        kind: heat_map
        width: 12
        dataset: profiles
        metric: {Effect: max(effect)}
        value_bounds: [-3, 3]
    - - title: Features by segment
        kind: table
        width: 6
        dataset: profiles
        all_columns: [segment, feature, mean, median, overall_mean]
        order_by: {segment: asc, feature: asc}
        formats: {mean: ",.4~r", median: ",.4~r", overall_mean: ",.4~r"}
      - title: Rules
        kind: table
        width: 6
        dataset: segments
        all_columns: [segment, condition, precision, coverage]
        order_by: {segment: asc}
        formats: {precision: ".0%", coverage: ".0%"}

  Movement:
    - - title: Where each segment's rows went in the latest run
        kind: bars
        width: 6
        dataset: moves
        x_axis: from_segment
        groupby: [to_segment]
        metrics: {Share: sum(share_of_origin)}
        stack: Stack
        y_axis_format: ".0%"
        y_axis_bounds: [0, 1]
        truncateYAxis: true
      - title: Moves in the latest run
        kind: table
        width: 6
        dataset: moves
        where: moved
        all_columns: [from_segment, to_segment, rows, share_of_origin]
        order_by: {rows: desc}
        formats: {rows: ",d", share_of_origin: ".1%"}
    - - title: Segment shares over time
        kind: lines
        width: 6
        dataset: shares
        groupby: [segment]
        metrics: {Share: avg(share)}
        y_axis_format: ".0%"
      - title: Rows that changed segment
        kind: lines
        width: 6
        dataset: movement
        metrics: {Moved: avg(moved)}
        y_axis_format: ".1~%"
        show_legend: false
    - - title: Segments by version
        kind: table
        width: 12
        dataset: segment_events
        all_columns: [version, id, segment, event, related_ids, size]
        order_by: {version: desc, id: asc}
        formats: {size: ",d"}

  Drift:
    - - title: Population stability index by feature (over 0.25 is a marked change)
        kind: lines
        width: 12
        dataset: feature_drift
        groupby: [feature]
        metrics: {PSI: max(psi)}
        limit: 10
        y_axis_format: ".2f"
    - - title: Segment shares, at the fit and in the latest scoring
        kind: bars
        width: 6
        dataset: share_drift
        x_axis: segment
        metrics: {Fit: max(fit_value), Latest scoring: max(value)}
        x_axis_sort: Fit
        y_axis_format: ".0%"
      - title: Shift within segments since the fit, in standard deviations
        kind: heat_map
        width: 6
        dataset: profile_drift
        metric: {Shift: max(shift)}
        value_bounds: [-1, 1]

  Quality:
    - - title: Versions
        kind: table
        width: 12
        height: 30
        dataset: versions
        all_columns:
          [version, published, fitted, algorithm, segments, labelled, excluded, silhouette, Davies-Bouldin]
        order_by: {version: desc}
        formats: {labelled: ",d", excluded: ",d", silhouette: ".3f", Davies-Bouldin: ".3f"}
    - - title: Silhouette by segment (1 is best)
        kind: bars
        width: 6
        dataset: segments
        where: silhouette IS NOT NULL
        x_axis: segment
        metrics: {Silhouette: max(silhouette)}
        x_axis_sort: Silhouette
        color_by_primary_axis: true
        show_legend: false
        show_value: true
        y_axis_format: ".2f"
      - title: Warnings for the published version
        kind: table
        width: 6
        dataset: warnings
        all_columns: [run, code, message]
        order_by: {run: desc}

  Queue:
    - - title: Live workers
        kind: number
        width: 4
        dataset: workers
        metric: {Workers: "count(*) FILTER (WHERE state <> 'silent')"}
      - title: Jobs waiting
        kind: number
        width: 4
        dataset: queue
        where: status = 'queued'
        metric: {Jobs: sum(jobs)}
      - title: Jobs failed in the last day
        kind: number
        width: 4
        dataset: queue
        where: status = 'failed'
        metric: {Jobs: sum(jobs)}
    - - title: Jobs that are open or ended in the last day
        kind: table
        width: 12
        height: 34
        dataset: queue
        all_columns: [status, jobs, mean_wait_seconds, mean_run_seconds]
        order_by: {jobs: desc, status: asc}
        formats: {jobs: ",d", mean_wait_seconds: ",.2f", mean_run_seconds: ",.2f"}
    - - title: Workers
        kind: table
        width: 12
        height: 30
        dataset: workers
        all_columns: [name, state, last_heartbeat, started_at, threads, memory_limit]
        order_by: {last_heartbeat: desc}
