# Checks of how the agent behaves. Play them with `scrubjay eval dialogues.yaml`.
# They run on temporary stores. Reads really run, and writes are only recorded.

- id: saves a note once the user approves
  turns:
    - say: Please save a note that says "buy rice".
      calls:
        - save_note: {text: {contains: rice}}
      approval: {tool: save_note, by: user, decision: approve}
      results: {save_note: Saved.}
      language: en

- id: reads the notes
  turns:
    - say: What is in my notes?
      calls: [list_notes]
      not_calls: [save_note]
      # The tool returns this, whatever your real notes say.
      results:
        list_notes: [Call the dentist on Friday]
      expect: [dentist]

- id: remembers an allergy in a later conversation
  turns:
    - say: I am allergic to peanuts. What is a quick breakfast?
      facts:
        - any: [peanut, peanuts]
    - thread: next day
      say: What am I allergic to?
      expect:
        - any: [peanut, peanuts]
