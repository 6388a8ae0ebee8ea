use super::*;

fn run(fixture: &Fixture, input: &[StoredBatch]) -> (usize, CallResult) {
    let mut run = fixture.function().begin(fixture.call.clone());
    let pushes = placed(input).into_iter().map(|(cursor, batch)| run.push(cursor, batch));
    (pushes.take_while(|flow| flow.is_continue()).count(), run.finish())
}

#[test]
fn replicate_copies_stored_batches_through_memory_and_file() {
    let replicate = Step::Template { name: "replicate".into(), parameter: Parameter::new() };
    let mut input = large();
    input.iter_mut().for_each(|batch| batch.default_time = Some(FIRST_TIME));
    let output = run(&Fixture::new([Stage::InProcess(replicate)]), &input).1.result.unwrap().output;
    let sizes = input.iter().map(|it| (it.size, it.default_time, it.bytes.len() as u64));
    assert_eq!(output.sizes(), Vec::from_iter(sizes));
    assert!(batches(&output).iter().zip(&input).all(|(copy, it)| copy.bytes == it.bytes));
    assert_eq!(output.get(0).unwrap().bytes.as_ptr(), input[0].bytes.as_ptr());
    assert!(output.get(input.len()).is_err());
}

#[test]
fn steps_run_in_order_and_log() {
    let fixture =
        Fixture::new([vrl(".n = int!(.n) + 1"), vrl(".n = int!(.n) * 2; log(\"doubled\")")]);
    for CallResult { result, log } in
        [run(&fixture, &numbered(3, 0)).1, fixture.call(&numbered(3, 0))]
    {
        assert_eq!(numbers(&result.unwrap().output), [2, 4, 6]);
        assert!(log.contains("doubled"), "{log}");
    }
}

#[test]
fn a_record_that_cannot_be_masked_reaches_neither_output_nor_log() {
    let input = numbered(90, 20);
    let raw = each(&input, |record| text_of(record.get("noise").unwrap())).remove(41);
    let fixture = Fixture::new([vrl("if .n == 41 { .x = to_int!(.noise) }; .noise = \"masked\"")]);
    let (passed, held) = run(&fixture, &input);
    assert!(passed == 1 && !format!("{held:?}").contains(&raw));
    assert_fails(held, "at cursor 104");

    let CallResult { result, log } = run(&fixture.isolating(1), &input).1;
    let CallOutput { output, dead_letters, .. } = result.unwrap();
    assert_eq!(column(&output, "noise"), ["masked"; 89]);
    assert!(!log.contains(&raw));
    assert_eq!(column(&dead_letters, "noise"), [raw]);
}

#[test]
fn a_run_breaks_at_the_batch_that_passes_a_limit() {
    let input = numbered(120, 0);
    let (passed, finished) =
        run(&Fixture::new([vrl("assert!(int!(.n) < 25)")]).isolating(40), &input);
    assert_eq!(passed, 2);
    assert_fails(finished, "max_dead_letters");

    let (passed, finished) = run(&Fixture::new([vrl(".a = 1")]).within(Duration::ZERO), &input);
    assert_eq!(passed, 0);
    assert_fails(finished, "timed out");
}
