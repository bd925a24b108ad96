# The same questions, answered by the likeliest of four choices, as in mmlu.
task: capitals_choice
dataset_path: json
dataset_kwargs: {data_files: {test: capitals.jsonl}}
test_split: test
output_type: multiple_choice
doc_to_text: "The capital of {{country}} is"
doc_to_choice: choices
doc_to_target: "{{choices.index(capital)}}"
metric_list: [{metric: acc, aggregation: mean, higher_is_better: true}]
